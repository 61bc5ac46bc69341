package env

import (
	"cmp"
	"fmt"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/schema"
)

// Explain recognises a failure to connect or log in to either system that waiting will not mend, or returns nil.
func Explain(err error) *problem.Problem {
	return cmp.Or(kafka.Explain(err), pubsub.Explain(err))
}

// WithCure adds what Explain knows to an error that does not hold it already. Nil stays nil.
func WithCure(err error) error {
	known := Explain(err)
	if known == nil || problem.Find(err, problem.Misconfigured) != nil {
		return err
	}
	return fmt.Errorf("%w\n%w", err, known)
}

// IsOutage reports whether a failure of Pub/Sub or of the schema registry may pass by itself.
func IsOutage(err error) bool {
	if schema.RegistryProblem(err) != nil {
		return schema.IsOutage(err)
	}
	return retry.Transient(err) && Explain(err) == nil
}
