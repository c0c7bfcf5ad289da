package truready

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// wrapCache makes the manager's cache tell of each informer, and of each that it cannot make.
func (m *managed) wrapCache(newCache cache.NewCacheFunc) cache.NewCacheFunc {
	if newCache == nil {
		newCache = cache.New
	}
	return func(config *rest.Config, options cache.Options) (cache.Cache, error) {
		watched := &watchedCache{manager: m, scheme: options.Scheme}
		handleError := watchErrorHandler(options)
		// One handler for all would not know whose error it has.
		options.DefaultWatchErrorHandler = nil
		wrapInformers(&options, func(newInformer newInformerFunc) newInformerFunc {
			return func(
				source toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers,
			) toolscache.SharedIndexInformer {
				informer := newInformer(source, example, resync, indexers)
				failed := m.informers.add(watched.kindOf(example), informer, time.Now())
				// This fails only for an informer that has started.
				_ = informer.SetWatchErrorHandler(func(reflector *toolscache.Reflector, err error) {
					failed(err)
					handleError(reflector, err)
				})
				return informer
			}
		})
		var err error
		watched.Cache, err = newCache(config, options)
		return watched, err
	}
}

type watchedCache struct {
	cache.Cache
	manager *managed
	scheme  *runtime.Scheme
}

func (c *watchedCache) Start(ctx context.Context) error {
	err := c.Cache.Start(ctx)
	if ctx.Err() != nil {
		c.manager.cacheStopped(ctx)
	}
	return err
}

func (c *watchedCache) GetInformer(
	ctx context.Context, object client.Object, options ...cache.InformerGetOption,
) (informer cache.Informer, err error) {
	defer c.asking(c.kindOf(object))(&err)
	return c.Cache.GetInformer(ctx, object, options...)
}

func (c *watchedCache) GetInformerForKind(
	ctx context.Context, kind schema.GroupVersionKind, options ...cache.InformerGetOption,
) (informer cache.Informer, err error) {
	defer c.asking(kind)(&err)
	return c.Cache.GetInformerForKind(ctx, kind, options...)
}

func (c *watchedCache) IndexField(
	ctx context.Context, object client.Object, field string, extract client.IndexerFunc,
) (err error) {
	defer c.asking(c.kindOf(object))(&err)
	if err = c.Cache.IndexField(ctx, object, field, extract); isMissingKind(err) {
		// The program will exit without having started the manager.
		c.manager.report.Fail(PhaseCaches, missingKind(c.kindOf(object)))
	}
	return err
}

func (c *watchedCache) asking(kind schema.GroupVersionKind) func(*error) {
	answered := c.manager.informers.ask(kind, time.Now())
	return func(err *error) { answered(*err, time.Now()) }
}

// kindOf returns no kind for a type that the scheme lacks. The cache itself refuses that.
func (c *watchedCache) kindOf(object runtime.Object) schema.GroupVersionKind {
	kind, _ := apiutil.GVKForObject(object, c.scheme)
	return kind
}
