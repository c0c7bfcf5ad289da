// Package phases reports a controller's init phases to the truready sidecar. It needs only gRPC.
//
//	report, err := phases.Start("config", "workers")
//	...
//	err = report.Run("config", loadConfig)
//
// Anyone who can reach the sidecar can read a phase's message. The sidecar masks the credentials
// that it recognises, but keep secrets out of errors all the same.
package phases

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"strings"
	"time"

	pb "truready.dev/truready/phases/phasesv1"
)

// Options are the settings of a [Reporter]. The zero value has the defaults.
type Options struct {
	// Address is host:port or unix:path. The default is $TRUREADY_CONTROLLER, or 127.0.0.1:15482.
	Address string
	// Linger is how long a failing phase waits for the sidecar to take its message, so that the
	// message outlives the process. The default is 5 s.
	Linger time.Duration
	// StallAfter is how long a condition may take to answer. The default is 5 s.
	StallAfter time.Duration
}

// A Reporter serves the state of named phases. Every method is safe to call from any goroutine.
//
// A method that is given an undeclared name panics, since nobody would ever hear of that phase.
type Reporter struct {
	store   *store
	options Options
	address net.Addr
	closed  context.Context
	close   func()
}

// Start declares phases, by the names in the sidecar's policy, and starts answering the sidecar.
// None is done at first.
func Start(names ...string) (*Reporter, error) {
	return Options{}.Start(names...)
}

// Start is like the function [Start], with these options.
func (o Options) Start(names ...string) (*Reporter, error) {
	o.Address = or(o.Address, or(os.Getenv("TRUREADY_CONTROLLER"), "127.0.0.1:15482"))
	o.Linger = or(o.Linger, 5*time.Second)
	o.StallAfter = or(o.StallAfter, 5*time.Second)
	r := &Reporter{store: newStore(), options: o}
	if err := r.Declare(names...); err != nil {
		return nil, err
	}
	listener, err := listen(o.Address)
	if err != nil {
		return nil, fmt.Errorf("cannot report phases: %w", err)
	}
	stop := serve(listener, r.store)
	closed, cancel := context.WithCancel(context.Background())
	r.address, r.closed, r.close = listener.Addr(), closed, func() { cancel(); stop() }
	return r, nil
}

// Declare adds phases. It adds none if a name is empty or taken.
func (r *Reporter) Declare(names ...string) error { return r.store.declare(names) }

// Addr returns the address that is listened on.
func (r *Reporter) Addr() net.Addr { return r.address }

// Close stops answering. To the sidecar, the controller has exited.
func (r *Reporter) Close() { r.close() }

// Run runs a phase, which is done once work returns nil. An error or a panic fails the phase, and
// is returned as an error once the sidecar has the message. Run it again to reload a config.
func (r *Reporter) Run(name string, work func() error) error {
	return r.step(name, pb.Phase_STATE_RUNNING, pb.Phase_STATE_DONE, work)
}

// During is like [Reporter.Run], but the phase is done only while work is running, as for a
// leader's workers. To end with context.Canceled is no failure.
func (r *Reporter) During(name string, work func() error) error {
	return r.step(name, pb.Phase_STATE_DONE, pb.Phase_STATE_PENDING, work)
}

func (r *Reporter) step(name string, during, after pb.Phase_State, work func() error) error {
	r.store.record(name, during, "")
	// If work ends its goroutine, it neither returns nor panics.
	state, message := pb.Phase_STATE_PENDING, ""
	defer func() {
		r.store.record(name, state, message)
		if state == pb.Phase_STATE_FAILED {
			r.Flush()
		}
	}()
	err := recovering(work)
	switch {
	case err == nil:
		state = after
		return nil
	case !errors.Is(err, context.Canceled):
		state, message = pb.Phase_STATE_FAILED, err.Error()
	}
	return fmt.Errorf("%s: %w", name, err)
}

// Note marks a phase as running, and puts what it waits for into the sidecar's reason.
func (r *Reporter) Note(name, text string) { r.store.record(name, pb.Phase_STATE_RUNNING, text) }

// Done marks a phase as done.
func (r *Reporter) Done(name string) { r.store.record(name, pb.Phase_STATE_DONE, "") }

// Reset makes a phase not done, without calling that a failure.
func (r *Reporter) Reset(name string) { r.store.record(name, pb.Phase_STATE_PENDING, "") }

// Fail fails a phase, and then calls [Reporter.Flush].
func (r *Reporter) Fail(name string, err error) {
	r.store.record(name, pb.Phase_STATE_FAILED, fmt.Sprint(err))
	r.Flush()
}

// Flush waits until the sidecar has the present state, for at most Options.Linger. Where there is
// no sidecar, only the first call waits.
func (r *Reporter) Flush() {
	ctx, cancel := context.WithTimeout(r.closed, r.options.Linger)
	defer cancel()
	r.store.flush(ctx)
}

// Wait blocks until these phases are all done, or ctx ends.
func (r *Reporter) Wait(ctx context.Context, name string, more ...string) error {
	return r.store.waitDone(ctx, append([]string{name}, more...))
}

func recovering(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("panic in a phase", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return work()
}

func listen(address string) (net.Listener, error) {
	path, isUnix := strings.CutPrefix(address, "unix:")
	if !isUnix {
		return net.Listen("tcp", address)
	}
	path = strings.TrimPrefix(path, "//")
	// A killed container leaves its socket's file in the volume.
	if info, err := os.Stat(path); err == nil && info.Mode().Type() == os.ModeSocket {
		if live, err := net.Dial("unix", path); err == nil {
			live.Close()
		} else {
			os.Remove(path)
		}
	}
	return net.Listen("unix", path)
}

// or is cmp.Or, which Go 1.21 lacks.
func or[T comparable](value, otherwise T) T {
	var zero T
	if value == zero {
		return otherwise
	}
	return value
}
