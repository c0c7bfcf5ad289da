package handover

import (
	"reflect"

	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// These fields are newer than client-go 0.28, which this package builds with too.

func isCoordinated(config leaderelection.LeaderElectionConfig) bool {
	field := reflect.ValueOf(config).FieldByName("Coordinated")
	return field.IsValid() && field.Bool()
}

func labelsOf(stock *resourcelock.LeaseLock) map[string]string {
	if field := reflect.ValueOf(stock).Elem().FieldByName("Labels"); field.IsValid() {
		return field.Interface().(map[string]string)
	}
	return nil
}
