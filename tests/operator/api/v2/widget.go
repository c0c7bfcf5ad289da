// Package v2 is the version of Widget that the controller watches.
package v2

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   WidgetSpec   `json:"spec"`
	Status WidgetStatus `json:"status,omitzero"`
}

type WidgetSpec struct {
	Size int32 `json:"size"`
}

type WidgetStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// ReconciledBy is the name of the pod that reconciled that generation.
	ReconciledBy string `json:"reconciledBy,omitempty"`
	// Edition is what the release that last reconciled it was started with.
	Edition string `json:"edition,omitempty"`
	Phase   string `json:"phase,omitempty"`
	// Spoiled says that a release has done damage that no other can undo.
	Spoiled    bool               `json:"spoiled,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Widget `json:"items"`
}

// Hub marks this as the version that the others convert to and from.
func (*Widget) Hub() {}

func (w *Widget) DeepCopyObject() runtime.Object {
	out := *w
	w.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Status.Conditions = slices.Clone(w.Status.Conditions)
	return &out
}

func (l *WidgetList) DeepCopyObject() runtime.Object {
	out := &WidgetList{TypeMeta: l.TypeMeta, ListMeta: *l.ListMeta.DeepCopy()}
	for _, item := range l.Items {
		out.Items = append(out.Items, *item.DeepCopyObject().(*Widget))
	}
	return out
}
