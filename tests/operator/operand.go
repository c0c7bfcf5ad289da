package main

import (
	"context"
	"flag"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v2 "example.com/widget-operator/api/v2"
)

var (
	operandImage  = flag.String("operand-image", "", "Give each Widget with the label operand a Deployment of this image.")
	operandScript = flag.String("operand-script", "", "Give that Deployment a pod, which runs this with busybox.")
	operandSuffix = flag.String("operand-suffix", "", "Name it after the Widget with this added, and delete the one without.")
	configs       = flag.String("configs", "", "With keep, give each Widget a ConfigMap. With drop, delete that.")
)

// syncOperand returns whether the Widget's Deployment has rolled out, or it needs none.
//
// Without a script the Deployment has no pods, which would crowd the node. With one, its pod is
// Ready once the script has made the file /dev/shm/up.
func (r *reconciler) syncOperand(ctx context.Context, widget *v2.Widget) (bool, error) {
	if *operandImage == "" || widget.Labels["operand"] == "" {
		return true, nil
	}
	labels := map[string]string{"widget": widget.Name}
	if *fault == "immutable" {
		labels["release"] = "new"
	}
	operand := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: widget.Namespace, Name: widget.Name}}
	if *fault == "delete-operand" || *operandSuffix != "" {
		if err := client.IgnoreNotFound(r.Delete(ctx, operand)); err != nil || *operandSuffix == "" {
			return true, err
		}
		operand.Name += *operandSuffix
	}
	_, err := controllerutil.CreateOrUpdate(ctx, r.Client, operand, func() error {
		spec := &operand.Spec
		spec.Replicas, spec.Selector, spec.Template.Labels = new(int32), &metav1.LabelSelector{MatchLabels: labels}, labels
		if len(spec.Template.Spec.Containers) == 0 {
			spec.Template.Spec.Containers = []corev1.Container{{Name: "operand"}}
		}
		container := &spec.Template.Spec.Containers[0]
		container.Image = *operandImage
		if *operandScript != "" {
			*spec.Replicas, spec.Template.Spec.TerminationGracePeriodSeconds = 1, new(int64)
			container.Command = []string{"/bin/busybox", "sh", "-c", *operandScript}
			if container.ReadinessProbe == nil {
				probe := corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"/bin/busybox", "ls", "/dev/shm/up"}}}
				container.ReadinessProbe = &corev1.Probe{ProbeHandler: probe, PeriodSeconds: 3}
			}
		}
		return controllerutil.SetControllerReference(widget, operand, r.Scheme())
	})
	return operand.Status.UpdatedReplicas == *operand.Spec.Replicas && operand.Status.UnavailableReplicas == 0, err
}

func (r *reconciler) syncConfig(ctx context.Context, widget *v2.Widget) error {
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: widget.Namespace, Name: widget.Name}}
	if *configs == "drop" || hits("churn", widget) {
		if err := client.IgnoreNotFound(r.Delete(ctx, config)); err != nil {
			return err
		}
	}
	if *configs != "keep" {
		return nil
	}
	if err := controllerutil.SetControllerReference(widget, config, r.Scheme()); err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(r.Create(ctx, config))
}
