package fetch

import "time"

// SetRound must come before the first Add.
func (f *Fetcher) SetRound(round time.Duration) { f.round = round }
