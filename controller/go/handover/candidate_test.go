package handover

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
)

// The Python elector's tests read the same file.
func TestTheRecordVectors(t *testing.T) {
	var vectors struct {
		Start    time.Time
		Identity string
		Cases    map[string][]struct {
			At, Wait            float64
			Read                *coordinationv1.Lease
			MustYield, MayRenew bool
		}
	}
	text, err := os.ReadFile("testdata/record.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text, &vectors); err != nil {
		t.Fatal(err)
	}
	if len(vectors.Cases) == 0 {
		t.Fatal("there are no cases")
	}
	for name, steps := range vectors.Cases {
		c := candidate{identity: vectors.Identity, duration: 15 * time.Second}
		for _, step := range steps {
			now := vectors.Start.Add(time.Duration(step.At * float64(time.Second)))
			if step.Read != nil {
				c.observe(step.Read, now)
			}
			wait, mustYield, mayRenew := c.wait(now).Seconds(), c.mustYield(now), c.mayRenew(now)
			if wait != step.Wait || mustYield != step.MustYield || mayRenew != step.MayRenew {
				t.Errorf("%s, at %v: wait %v, mustYield %v, mayRenew %v", name, step.At, wait, mustYield, mayRenew)
			}
		}
	}
}
