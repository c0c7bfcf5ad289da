// Package v1 is the version in which Widgets are stored. Its spec.count is spec.size in v2.
package v1

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/conversion"

	v2 "example.com/widget-operator/api/v2"
)

// FailsToConvert makes this a bad release.
var FailsToConvert bool

type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   WidgetSpec      `json:"spec"`
	Status v2.WidgetStatus `json:"status,omitzero"`
}

type WidgetSpec struct {
	Count int32 `json:"count"`
}

func (w *Widget) ConvertTo(hub conversion.Hub) error {
	if FailsToConvert {
		return errors.New("this release cannot convert")
	}
	to := hub.(*v2.Widget)
	to.ObjectMeta, to.Spec.Size, to.Status = w.ObjectMeta, w.Spec.Count, w.Status
	return nil
}

func (w *Widget) ConvertFrom(hub conversion.Hub) error {
	from := hub.(*v2.Widget)
	w.ObjectMeta, w.Spec.Count, w.Status = from.ObjectMeta, from.Spec.Size, from.Status
	return nil
}

func (w *Widget) DeepCopyObject() runtime.Object {
	out := *w
	w.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Status.Conditions = slices.Clone(w.Status.Conditions)
	return &out
}
