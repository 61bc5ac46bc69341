package revision

import (
	"cmp"
	"fmt"
	"slices"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/problem"
)

const maxRevisions = 20

// A Version is one version of a registry's subject.
type Version struct {
	Subject string
	Number  int
	Writer
	// Unfit, if set, says why Pub/Sub cannot take the version. It then needs no Writer.
	Unfit *problem.Problem
}

func (v Version) String() string { return fmt.Sprintf("version %d of subject %s", v.Number, v.Subject) }

// A History is the versions that one topic carries: subject by subject, each oldest first.
type History struct {
	Versions []Version
	Encoding pubsubpb.Encoding
}

// A Step is a definition to commit.
type Step struct {
	Version Version
	*Revision
}

// Steps lists what a schema with those revisions, or a new one, needs in order to carry the history.
// A version that differs only in comments or layout needs nothing. With an obstacle, the steps are those before it.
func (h History) Steps(existing []*Revision) ([]Step, *problem.Problem) {
	wanted := make([]Step, len(h.Versions))
	for i, version := range h.Versions {
		wanted[i].Version = version
		if version.Unfit == nil {
			wanted[i].Revision, wanted[i].Version.Unfit = define(version.Writer)
		}
	}
	steps, blocked := h.walk(wanted, existing)
	if blocked != nil {
		blocked.Cure = h.cure(wanted, existing, blocked.Cure)
	}
	return steps, blocked
}

func (h History) walk(wanted []Step, existing []*Revision) ([]Step, *problem.Problem) {
	var committed []Step
	for _, revision := range existing {
		committed = append(committed, Step{Revision: revision})
	}
	isCommitted := func(s Step) bool { return s.Version.Unfit == nil && slices.ContainsFunc(existing, s.same) }
	for i, next := range wanted {
		if next.Version.Unfit == nil && slices.ContainsFunc(committed, func(s Step) bool { return next.same(s.Revision) }) {
			continue
		}
		blocked := next.obstacleAfter(committed)
		// A version that a revision already carries is left out if committing it would fail,
		// or would put it after a newer version that is committed already.
		carried := slices.ContainsFunc(committed, func(s Step) bool { return s.Covers(next.Version.Writer, h.Encoding) })
		switch {
		case carried && (blocked != nil || slices.ContainsFunc(wanted[i+1:], isCommitted)):
		case blocked != nil:
			return committed[len(existing):], blocked
		default:
			committed = append(committed, next)
		}
	}
	return committed[len(existing):], nil
}

// obstacleAfter compares the step with every revision, not only the newest: Google does not say which it compares.
func (s Step) obstacleAfter(committed []Step) *problem.Problem {
	if unfit := s.Version.Unfit; unfit != nil {
		return obstacle(fmt.Sprint(s.Version, " ", unfit.Cause), unfit.Cure)
	}
	for _, earlier := range slices.Backward(committed) {
		var clash string
		switch {
		case earlier.Type() != s.Type():
			clash = "a Pub/Sub schema cannot change between Avro and Protobuf"
		case s.Avro != nil:
			clash = avroClash(earlier.Avro, s.Avro)
		default:
			clash = protobufClash(earlier.Message, s.Message)
		}
		if clash == "" {
			continue
		}
		other := "revision " + earlier.ID
		if earlier.ID == "" {
			other = earlier.Version.String()
		}
		return obstacle(fmt.Sprintf("%s cannot follow %s: %s", s.Version, other, clash), "")
	}
	if len(committed) >= maxRevisions {
		return obstacle(fmt.Sprintf("%s would be revision %d, and Pub/Sub keeps %d", s.Version, len(committed)+1, maxRevisions), "")
	}
	return nil
}

// cure suggests a schema.first_version only after checking that the history works from there.
// own is the cure of a version that Pub/Sub cannot take at all, or empty.
func (h History) cure(wanted []Step, existing []*Revision, own string) string {
	otherwise := cmp.Or(own, unbound)
	if slices.ContainsFunc(h.Versions, func(v Version) bool { return v.Subject != h.Versions[0].Subject }) {
		return "several subjects feed this topic, so give each Kafka topic a Pub/Sub topic of its own, or " + otherwise
	}
	if len(existing) > 0 {
		otherwise += ", and detach the schema yourself"
	}
	if from := h.startLater(wanted, existing); from != "" {
		return from + "; or " + otherwise
	}
	switch from := h.startLater(wanted, nil); {
	case from == "":
		return otherwise
	case len(existing) >= maxRevisions:
		return "delete the revisions that no publisher uses (gcloud pubsub schemas delete-revision) and " + from + "; or " + otherwise
	default:
		return "give the route a new Pub/Sub topic and schema, and " + from + "; or " + otherwise
	}
}

// startLater advises the newest first version whose revisions carry the older records too, or else the oldest that fits, if any.
func (h History) startLater(wanted []Step, existing []*Revision) (advice string) {
	for start, first := range slices.Backward(wanted) {
		steps, blocked := h.walk(wanted[start:], existing)
		if blocked != nil {
			break
		}
		committed := slices.Clone(existing)
		for _, step := range steps {
			committed = append(committed, step.Revision)
		}
		advice = fmt.Sprintf("set schema.first_version: %d, ", first.Version.Number)
		if !slices.ContainsFunc(wanted[:start], func(older Step) bool { return !h.Carries(committed, older.Version) }) {
			return advice + "whose revisions carry the older versions' records too"
		}
		advice += "if no record of an older version is still to be sent"
	}
	return advice
}

// Carries reports whether one of the revisions covers a version in the history's encoding.
func (h History) Carries(revisions []*Revision, version Version) bool {
	return slices.ContainsFunc(revisions, func(r *Revision) bool { return r.Covers(version.Writer, h.Encoding) })
}
