package route

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/kafka/group"
	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/schema"
)

// goesOn follows the cure of an outage.
const goesOn = "The route goes on by itself."

// needOperator are Kafka's answers, besides those about rights and topics, that waiting does not change.
var needOperator = []error{
	kerr.FencedInstanceID, kerr.InvalidSessionTimeout, kerr.InconsistentGroupProtocol, kerr.UnsupportedCompressionType,
	kerr.UnsupportedForMessageFormat, kerr.InvalidCommitOffsetSize, kerr.OffsetMetadataTooLarge,
}

// KafkaProblem tells an outage from a misconfiguration. Action completes "cannot ...".
func KafkaProblem(err error, where, action string) health.Problem {
	p := health.Problem{State: health.Held, Where: where, Cause: fmt.Sprintf("cannot %s: %v", action, err), Cure: kafka.Cure(err)}
	known := env.Explain(err)
	old, tooOld := errors.AsType[*topology.TooOldError](err)
	switch {
	case known != nil:
		p.Cause, p.Cure = known.Cause, known.Cure
	case tooOld:
		p.Cause, p.Cure = old.Error(), "Upgrade the broker."
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		p.Cure = "Grant the bridge's principal READ on a topic that it reads, and WRITE on one that it writes."
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		p.Cure = "Grant the bridge's principal READ on the group, or name one that it may use in kafka.group."
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		p.Cure = "Grant the bridge's principal WRITE on the topic and, before Kafka 2.8, IDEMPOTENT_WRITE on the cluster. With MSK's IAM, allow kafka-cluster:WriteDataIdempotently on the cluster."
	case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.UnknownTopicID):
		p.Cure = "Create the Kafka topic."
	case slices.ContainsFunc(needOperator, func(answer error) bool { return errors.Is(err, answer) }):
	case errors.Is(err, kerr.PolicyViolation):
		p.State, p.Cure = health.Retrying, "The service refuses by a limit of its own, as Event Hubs does under overload. Raise its capacity, or set rate_limit on the route."
	case errors.Is(err, fetch.ErrWithheld):
		return retrying(p, "Check the brokers' remote storage, and from Kafka 3.8 raise remote.fetch.max.wait.ms.")
	case errors.Is(err, group.ErrIncomplete):
		return retrying(p, "Check that every replica in the group may describe all of its topics.")
	case errors.Is(err, group.ErrUnstored):
		return retrying(p, "Run fewer replicas, divide the routes among several kafka.group names, or raise max.message.bytes on __consumer_offsets.")
	case errors.Is(err, fetch.ErrOutdated):
		return retrying(p, "Check that every broker reaches the controller.")
	case errors.Is(err, fetch.ErrNoLeader):
		return retrying(p, kafka.OutageCure)
	default:
		return retrying(p, p.Cure)
	}
	return p
}

// retrying promises nothing for a failure without a cure, since nothing says that it will pass.
func retrying(p health.Problem, cure string) health.Problem {
	p.State, p.Cure = health.Retrying, ""
	if cure != "" {
		p.Cure = cure + " " + goesOn
	}
	return p
}

// WriteThrottleProblem reports a quota that slows the writes to a topic. The cause stays the same, so that it is logged once.
func WriteThrottleProblem(dialer *kafka.Dialer, name string, topic topology.Topic) (health.Problem, bool) {
	return health.Problem{
		State: health.Running, Where: name, Cause: "Kafka throttles the bridge's writes, because of a quota",
		Cure: "Raise producer_byte_rate or request_percentage for the bridge's user or kafka.client_id, or the service's capacity.",
	}, slices.ContainsFunc(topic.Leaders, func(leader topology.Leader) bool { return dialer.WritesThrottled(leader.Broker) > 0 })
}

// PubSubProblem says whether a failure needs the operator, and what to do. Role is the one that action needs.
// Unlike a command, the engine tries every failure again for ever, so it has no use for retry.Transient.
func PubSubProblem(err error, resource, action, role string) health.Problem {
	s := status.Convert(err)
	p := health.Problem{State: health.Held, Where: resource, Cause: fmt.Sprintf("cannot %s: %s: %s", action, s.Code(), s.Message())}
	if known := env.Explain(err); known != nil {
		p.Cause, p.Cure = known.Cause, known.Cure
		return p
	}
	if errors.Is(err, pubsub.ErrKeepsNothing) {
		p.Cause = "the topic has no subscription and no retention, so Pub/Sub would discard what it is sent"
		p.Cure = keepsNothingCure
		return p
	}
	switch s.Code() {
	case codes.NotFound:
		p.Cure = "Run topicferry apply to create it, or correct its name or pubsub.project."
		if !strings.Contains(resource, "/subscriptions/") {
			p.Cure += " Give a topic that you make by hand message retention, or it keeps nothing until it has a subscription."
		}
	case codes.PermissionDenied:
		p.Cure = fmt.Sprintf("Check that it exists, and grant the bridge's identity %s on it.", role)
	case codes.FailedPrecondition, codes.InvalidArgument, codes.Unimplemented:
		p.Cure = pubsub.Cure(err)
	default:
		if errors.Is(err, context.DeadlineExceeded) {
			return retrying(p, pubsub.OutageCure)
		}
		if pubsub.OverAdminQuota(err) {
			return retrying(p, pubsub.Cure(err)+" "+listCure)
		}
		return retrying(p, pubsub.Cure(err))
	}
	return p
}

// RegistryProblem tells a schema registry's outage from a misconfiguration.
func RegistryProblem(err error, where string) health.Problem {
	failure := schema.RegistryProblem(err)
	if failure == nil {
		return health.Problem{State: health.Retrying, Where: where, Cause: "cannot ask the schema registry: " + err.Error()}
	}
	p := health.Problem{State: health.Held, Where: where, Cause: failure.Cause, Cure: failure.Cure}
	if schema.IsOutage(err) {
		return retrying(p, p.Cure)
	}
	return p
}
