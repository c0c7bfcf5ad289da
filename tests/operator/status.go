package main

import (
	"flag"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v2 "example.com/widget-operator/api/v2"
)

var (
	condition = flag.String("condition", "Ready", "The name of the condition that says whether a Widget is in order.")
	also      = flag.String("also", "", "Another condition for each Widget, as in Stalled=True.")
	phase     = flag.String("phase", "", "The phase of each Widget.")
)

// span returns the duration in one of a Widget's labels. With "starts" it is not Ready for that
// long, with "fails" it has Failed after that long, and with "flaps" it turns that often.
func span(widget *v2.Widget, label string) time.Duration {
	duration, _ := time.ParseDuration(widget.Labels[label])
	return duration
}

// isTimed returns whether the Widget's status is yet to change by itself.
func isTimed(widget *v2.Widget) bool {
	age := time.Since(widget.CreationTimestamp.Time)
	last := max(span(widget, "starts"), span(widget, "fails"))
	return span(widget, "flaps") > 0 || last > 0 && age < last+time.Second
}

// setStatus returns whether it has changed the Widget's status.
func setStatus(widget *v2.Widget, isUp bool, pod string) bool {
	status, old := &widget.Status, widget.DeepCopyObject().(*v2.Widget).Status
	age, flaps, fails := time.Since(widget.CreationTimestamp.Time), span(widget, "flaps"), span(widget, "fails")
	isRepaired := status.Edition == *edition || status.ObservedGeneration == 0
	// No revision can mend a Widget that is spoiled.
	status.Spoiled = status.Spoiled || hits("spoil", widget)
	isBad := status.Spoiled || hits("unready", widget) || widget.Labels["invalid"] != ""
	isDown := age < span(widget, "starts") || flaps > 0 && age/flaps%2 == 1
	wanted := map[string]bool{*condition: isUp && isRepaired && !isBad && !isDown}
	if fails > 0 && age > fails {
		wanted = map[string]bool{"Failed": true}
	}
	if name, state, found := strings.Cut(*also, "="); found {
		wanted[name] = state == "True"
	}
	status.Conditions = slices.DeleteFunc(status.Conditions, func(each metav1.Condition) bool {
		_, isWanted := wanted[each.Type]
		return !isWanted
	})
	for name, isTrue := range wanted {
		set := metav1.Condition{Type: name, Status: metav1.ConditionFalse, Reason: "Unusable"}
		if isTrue {
			set.Status, set.Reason = metav1.ConditionTrue, "Reconciled"
		}
		meta.SetStatusCondition(&status.Conditions, set)
	}
	status.Edition, status.Phase = *edition, *phase
	if status.ObservedGeneration != widget.Generation {
		status.ObservedGeneration, status.ReconciledBy = widget.Generation, pod
	}
	return !reflect.DeepEqual(old, *status)
}
