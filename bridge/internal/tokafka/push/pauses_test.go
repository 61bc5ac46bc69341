package push

import (
	"testing"
	"time"
)

func TestRequestsLookOldUntilWhatCameDuringAPauseHasBeenRead(t *testing.T) {
	var w pauseWatch
	w.start(published)
	ageAt := func(now time.Time) time.Duration {
		for !w.due.After(now) {
			w.beat(w.due)
		}
		return now.Sub(*w.caughtUp.Load())
	}
	if age := ageAt(published.Add(time.Minute)); age > 2*pulse {
		t.Errorf("without a pause, a request looks %s old", age)
	}
	woken := w.due.Add(time.Hour)
	w.beat(woken)
	if age := ageAt(woken.Add(maxCatchUp)); age < time.Hour {
		t.Errorf("soon after an hour's pause, a request looks %s old", age)
	}
	if age := ageAt(woken.Add(maxCatchUp + time.Second)); age > 2*pulse {
		t.Errorf("well after the pause, a request looks %s old", age)
	}
}
