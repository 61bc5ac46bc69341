package pubsub

import (
	"path"
	"regexp"
	"strings"
)

// DeletedTopic is what a subscription names once its topic is gone.
const DeletedTopic = "_deleted-topic_"

var inNumberedProject = regexp.MustCompile(`^projects/\d+/`)

// MayBeOneResource compares the full names of two topics or subscriptions, and allows for a project that one gives by number.
func MayBeOneResource(a, b string) bool {
	return a == b || path.Base(a) == path.Base(b) && inNumberedProject.MatchString(a) != inNumberedProject.MatchString(b)
}

// ShortName returns the last part of a Pub/Sub resource's full name.
func ShortName(name string) string { return name[strings.LastIndexByte(name, '/')+1:] }

// ProjectOf returns the project in a Pub/Sub resource's full name.
func ProjectOf(resource string) string {
	project, _, _ := strings.Cut(strings.TrimPrefix(resource, "projects/"), "/")
	return project
}
