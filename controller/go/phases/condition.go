package phases

import (
	"errors"
	"fmt"
	"time"

	pb "truready.dev/truready/phases/phasesv1"
)

const conditionPeriod = 500 * time.Millisecond

type waiting struct{ error }

// Waiting returns the error by which a condition says "not yet", without calling that a failure.
func Waiting(format string, arguments ...any) error {
	return waiting{fmt.Errorf(format, arguments...)}
}

// Condition ties a phase to a quick function, which is called now and then twice a second. The
// phase is done while it returns nil, so it falls back when a config stops being valid.
//
// Any error but one from [Waiting] fails the phase. So does a panic, or a call that hangs.
func (r *Reporter) Condition(name string, holds func() error) {
	r.look(name, holds)
	go func() {
		ticker := time.NewTicker(conditionPeriod)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				r.look(name, holds)
			case <-r.closed.Done():
				return
			}
		}
	}()
}

func (r *Reporter) look(name string, holds func() error) {
	answer := make(chan error, 1)
	go func() { answer <- recovering(holds) }()
	var err error
	select {
	case err = <-answer:
	case <-time.After(r.options.StallAfter):
		text := fmt.Sprintf("its condition has not answered for %s", r.options.StallAfter)
		r.store.record(name, pb.Phase_STATE_FAILED, text)
		select {
		case err = <-answer:
		case <-r.closed.Done():
			return
		}
	}
	switch {
	case err == nil:
		r.Done(name)
	case errors.As(err, &waiting{}):
		r.Note(name, err.Error())
	default:
		r.store.record(name, pb.Phase_STATE_FAILED, err.Error())
	}
}
