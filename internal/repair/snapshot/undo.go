package snapshot

// Undo returns the options of the seek that goes back to the safety snapshot.
func (s *Seek) Undo(safety *Snapshot) SeekOptions {
	undo := SeekOptions{Subscription: s.Subscription, Snapshot: safety.Name}
	// Going back drops what this seek has brought back.
	undo.Purge = s.Counts == nil || s.Counts.Repeat > 0 || s.Counts.RepeatIsLeast
	if undo.Purge && s.Use == ByBridge {
		undo.Routes = []string{s.Route}
	}
	return undo
}
