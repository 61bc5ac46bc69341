package scratch

import "time"

// Claim returns an ID and labels for a resource that the caller makes itself, and uses until a time at most.
// It needs no heartbeat.
func Claim(owner string, until time.Time) (id string, labels map[string]string) {
	now := time.Now()
	labels = ownerLabels(owner, now)
	labels[labelAlive] = unixLabel(until)
	return newID(owner, now), labels
}

// Abandoned reports whether a resource is one that the owner has claimed, in a run that has ended.
func Abandoned(owner string, resource labelled) bool {
	return resource.GetLabels()[labelOwner] == owner && abandoned(resource)
}
