// Package truready gives a controller-runtime manager its phases and the cooperative handover.
//
//	mgr, err := truready.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{...})
//
// The sidecar's policy can then have these checks:
//
//	checks:
//	  - phase: webhook
//	  - phase: caches
//	  - {phase: controllers, leaderOnly: true}
//	  - {lease: my-operator, handover: cooperative}
package truready

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"truready.dev/truready/handover"
	"truready.dev/truready/phases"
)

// The phases that a manager reports.
const (
	// PhaseWebhook is done once the webhook server answers, and until it drains for a handover.
	PhaseWebhook = "webhook"
	// PhaseCaches is done once the informers that run before the election have synced. With
	// warm-up, those are the controllers' too.
	PhaseCaches = "caches"
	// PhaseControllers is done in the leader, once its controllers' informers have synced.
	PhaseControllers = "controllers"
)

// An Option changes what [NewManager] does.
type Option func(*managed)

// WithPhases adds the manager's phases to a reporter that has phases of your own.
func WithPhases(report *phases.Reporter) Option {
	return func(m *managed) { m.report = report }
}

// WithDrain sets for how long a leader that serves webhooks is NotReady before it exits for a
// handover. It works on meanwhile. The default is 10 s, since kubelet alone takes 4 s to notice.
// With one replica, give 0.
func WithDrain(drain time.Duration) Option {
	return func(m *managed) { m.drain = drain }
}

type managed struct {
	manager.Manager
	report    *phases.Reporter
	ownReport bool
	informers *informers
	webhooks  *webhookServer
	warmUp    bool

	lock            *handover.Lock // nil without leader election
	drain           time.Duration
	shutdownTimeout time.Duration
	releaseOnCancel bool
	baseContexts    []context.Context

	hasWebhooks, handsOver atomic.Bool
	shutdown               shutdownTimer
}

// NewManager takes the place of ctrl.NewManager.
//
// A manager cannot stop leading and go on. So when a handover asks for the Lease, the manager
// drains its webhook server, stops its controllers and releases the Lease. Start then returns
// nil. The program must exit, and kubelet restarts it as a standby.
func NewManager(config *rest.Config, options manager.Options, settings ...Option) (manager.Manager, error) {
	m := &managed{
		drain:           10 * time.Second,
		warmUp:          hasWarmUp(options),
		shutdownTimeout: ptr.Deref(options.GracefulShutdownTimeout, 30*time.Second),
		releaseOnCancel: options.LeaderElectionReleaseOnCancel,
		informers:       newInformers(),
	}
	for _, set := range settings {
		set(m)
	}
	var err error
	if m.ownReport = m.report == nil; m.ownReport {
		if m.report, err = phases.Start(); err != nil {
			return nil, err
		}
	}
	if err := m.report.Declare(PhaseWebhook, PhaseCaches, PhaseControllers); err != nil {
		return nil, err
	}
	if err := m.build(config, options); err != nil {
		m.report.Fail(PhaseCaches, err)
		m.closeReport()
		return nil, err
	}
	return m, nil
}

func (m *managed) build(config *rest.Config, options manager.Options) error {
	stock, err := m.replaceLock(config, &options)
	if err != nil {
		return err
	}
	m.noteBaseContexts(&options)
	options.NewCache = m.wrapCache(options.NewCache)
	m.webhooks = newWebhookServer(options.WebhookServer, m.shutdownTimeout)
	options.WebhookServer = m.webhooks
	if m.Manager, err = manager.New(config, options); err != nil {
		return err
	}
	if stock != nil && stock.LockConfig.EventRecorder == nil && options.LeaderElectionConfig == nil {
		//lint:ignore SA1019 A resource lock takes no other kind of recorder.
		stock.LockConfig.EventRecorder = m.GetEventRecorderFor(stock.Identity())
	}
	return m.Add(&m.shutdown)
}

// GetWebhookServer also makes the manager run the server.
func (m *managed) GetWebhookServer() webhook.Server {
	m.hasWebhooks.Store(true)
	return m.Manager.GetWebhookServer()
}

func (m *managed) Start(ctx context.Context) error {
	defer m.closeReport()
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	var failure atomic.Pointer[error]
	for name, holds := range m.conditions() {
		m.report.Condition(name, func() error {
			if err := failure.Load(); err != nil {
				return *err
			}
			return holds()
		})
	}
	asked, stopAsking := context.WithCancel(ctx)
	defer stopAsking()
	go func() {
		defer stop()
		m.handsOver.Store(m.awaitHandover(asked))
	}()

	err := m.Manager.Start(running)
	if err != nil {
		failure.Store(&err)
		m.fail(err)
	}
	m.managerStopped(ctx, err)
	return err
}

// fail tells the sidecar why the manager has stopped.
func (m *managed) fail(err error) {
	told := make(chan struct{})
	go func() {
		defer close(told)
		for _, name := range []string{PhaseWebhook, PhaseCaches, PhaseControllers} {
			m.report.Fail(name, err)
		}
	}()
	var limit <-chan time.Time
	if m.isElected() {
		// Only the exit is sure to end the work of a leader that has lost the Lease.
		limit = time.After(200 * time.Millisecond)
	}
	select {
	case <-told:
	case <-limit:
	}
}

func (m *managed) closeReport() {
	if m.ownReport {
		m.report.Close()
	}
}
