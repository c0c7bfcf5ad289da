package truready

import (
	"context"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/leaderelection"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// This file has all that differs between the versions of controller-runtime from 0.19 on. A build
// tag cannot select a library's version, so it goes by reflection.

type newInformerFunc = func(
	toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers,
) toolscache.SharedIndexInformer

// hasWarmUp reads an option that came with 0.22.
func hasWarmUp(options manager.Options) bool {
	field := reflect.ValueOf(options.Controller).FieldByName("EnableWarmup")
	return field.IsValid() && !field.IsNil() && field.Elem().Bool()
}

// copyLeaseLabels passes on an option that came with 0.22.
func copyLeaseLabels(from *manager.Options, to *leaderelection.Options) {
	if labels := reflect.ValueOf(from).Elem().FieldByName("LeaderElectionLabels"); labels.IsValid() {
		reflect.ValueOf(to).Elem().FieldByName("LeaderLabels").Set(labels)
	}
}

// wrapInformers has the cache make its informers through wrap. In 0.19 that option is not exported.
func wrapInformers(options *cache.Options, wrap func(newInformerFunc) newInformerFunc) {
	fields, given := reflect.ValueOf(options).Elem(), newInformerFunc(toolscache.NewSharedIndexInformer)
	if field := fields.FieldByName("NewInformer"); field.IsValid() {
		if !field.IsNil() {
			given = field.Interface().(newInformerFunc)
		}
		field.Set(reflect.ValueOf(wrap(given)))
		return
	}
	field, wrapped := fields.FieldByName("newInformer"), wrap(given)
	reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().Set(reflect.ValueOf(&wrapped))
}

// watchErrorHandler returns the options' handler, or the default. From 0.21 on it takes a context.
func watchErrorHandler(options cache.Options) func(*toolscache.Reflector, error) {
	handler := reflect.ValueOf(options.DefaultWatchErrorHandler)
	if handler.IsNil() {
		handler = reflect.ValueOf(toolscache.DefaultWatchErrorHandler)
	}
	return func(reflector *toolscache.Reflector, err error) {
		arguments := []reflect.Value{
			reflect.ValueOf(context.Background()), reflect.ValueOf(reflector), reflect.ValueOf(err),
		}
		handler.Call(arguments[len(arguments)-handler.Type().NumIn():])
	}
}
