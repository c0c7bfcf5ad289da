package main

import (
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	v2 "example.com/widget-operator/api/v2"
)

// validator refuses a Widget whose size is not positive. The CRD's schema allows one.
type validator struct{}

func (validator) ValidateCreate(_ context.Context, widget *v2.Widget) (admission.Warnings, error) {
	if *fault == "strict-create" && widget.Spec.Size < 2 {
		return nil, errors.New("a new Widget needs a size of 2 or more")
	}
	return nil, validate(widget)
}

func validate(widget *v2.Widget) error {
	switch {
	case *fault == "webhook-panic":
		panic("this release cannot validate")
	case *fault == "webhook-refuses":
		return errors.New("this release takes no Widget")
	case widget.Spec.Size < 1:
		return fmt.Errorf("size must be positive, not %d", widget.Spec.Size)
	}
	return nil
}

func (validator) ValidateUpdate(_ context.Context, _, widget *v2.Widget) (admission.Warnings, error) {
	return nil, validate(widget)
}

func (validator) ValidateDelete(context.Context, *v2.Widget) (admission.Warnings, error) {
	return nil, nil
}
