package kafkatopic

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// MessageFormat is the topic setting that brokers store records by, while their inter.broker.protocol.version is before 3.0.
const MessageFormat = "message.format.version"

// Settings are some of one topic's configs. A service may hide any of them.
type Settings struct {
	Values map[string]string
	// Err is the broker's refusal of this topic.
	Err error
}

// ReadSettings does without kadm, which gives up on every topic when one is forbidden.
func ReadSettings(ctx context.Context, client *kgo.Client, topics []string, names ...string) (map[string]Settings, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: names,
		})
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	all := map[string]Settings{}
	for _, resource := range response.Resources {
		settings := Settings{Values: map[string]string{}, Err: kerr.ErrorForCode(resource.ErrorCode)}
		for _, entry := range resource.Configs {
			if entry.Value != nil {
				settings.Values[entry.Name] = *entry.Value
			}
		}
		all[resource.ResourceName] = settings
	}
	return all, nil
}

// RefusesIdempotence reports whether a MessageFormat is older than 0.11, and so has no producer IDs and no headers.
func RefusesIdempotence(format string) bool {
	return LacksTimestamps(format) || strings.HasPrefix(format, "0.10.")
}

// LacksTimestamps reports whether a MessageFormat is older than 0.10.
func LacksTimestamps(format string) bool {
	return strings.HasPrefix(format, "0.8.") || strings.HasPrefix(format, "0.9.")
}
