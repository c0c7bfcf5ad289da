package handover

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	formatKey = "truready.dev/format"
	nextKey   = "truready.dev/next"
	barredKey = "truready.dev/barred"
	mostBars  = 16
)

var holdPattern = regexp.MustCompile(`^([a-z0-9][-a-z0-9.]*) (?:cooperative|forced) ([1-9][0-9]{0,3}) ([-0-9T:]{19}Z)$`)

// A hold is a reservation or a bar, for one pod or for all pods of a revision.
type hold struct {
	text, who, until string
	lasts            time.Duration
}

func readHold(text string) (hold, bool) {
	parts := holdPattern.FindStringSubmatch(text)
	if parts == nil {
		return hold{}, false
	}
	seconds, _ := strconv.Atoi(parts[2])
	return hold{text: text, who: parts[1], until: parts[3], lasts: time.Duration(seconds) * time.Second}, true
}

// hasPlainlyLapsed says whether it ended so long ago that no usual clock skew explains it.
func (h hold) hasPlainlyLapsed(now time.Time) bool {
	until, err := time.Parse(time.RFC3339, h.until)
	return err == nil && now.After(until.Add(h.lasts))
}

// holds follows one Lease's holds, and lets them lapse by the reader's own clock.
type holds struct {
	next   *hold
	bars   []hold
	lapses map[string]time.Time // by each hold's text; nil before the first reading
}

func (h *holds) observe(annotations map[string]string, now time.Time) {
	if annotations[formatKey] != "1" {
		annotations = nil
	}
	before := h.lapses
	*h = holds{lapses: map[string]time.Time{}}
	keep := func(found hold) {
		lapse, known := before[found.text]
		if !known {
			lapse = now.Add(found.lasts)
		}
		h.lapses[found.text] = lapse
	}
	bars := strings.SplitN(annotations[barredKey], ",", mostBars+1)
	for _, text := range bars[:min(len(bars), mostBars)] {
		if bar, ok := readHold(text); ok {
			h.bars = append(h.bars, bar)
			keep(bar)
		}
	}
	if next, ok := readHold(annotations[nextKey]); ok {
		h.next = &next
		keep(next)
		if before == nil && next.hasPlainlyLapsed(now) {
			h.lapses[next.text] = now
		}
	}
}

// barred returns for how much longer a bar applies to the identity.
func (h *holds) barred(identity string, now time.Time) (left time.Duration) {
	for _, bar := range h.bars {
		if bar.covers(identity) {
			left = max(left, h.lapses[bar.text].Sub(now))
		}
	}
	return left
}

// excluded returns for how much longer the identity may not lead.
func (h *holds) excluded(identity string, now time.Time) time.Duration {
	left := h.barred(identity, now)
	if h.next != nil && !h.next.covers(identity) {
		left = max(left, h.lapses[h.next.text].Sub(now))
	}
	return left
}

// covers reports whether the hold applies to an identity. A who that ends in a dash begins a name.
// Any other is a whole one: op-1 is not op-10.
func (h hold) covers(identity string) bool {
	pattern := regexp.QuoteMeta(h.who)
	if !strings.HasSuffix(h.who, "-") {
		pattern += "([^a-z0-9]|$)"
	}
	return regexp.MustCompile(pattern).MatchString(identity)
}
