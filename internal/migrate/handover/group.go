package handover

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// Members returns the group's live members, each as its client ID and host.
func (c *Client) Members(ctx context.Context, group string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	described, err := c.Admin.DescribeGroups(ctx, group)
	classic := described[group]
	if err == nil && !errors.Is(classic.Err, kerr.GroupIDNotFound) {
		err = classic.Err
	}
	var members []string
	for _, member := range classic.Members {
		members = append(members, member.ClientID+" at "+member.ClientHost)
	}
	// The classic request does not show the members of a group that uses the protocol of Kafka 4.
	if err == nil && len(members) == 0 {
		members, err = c.modernMembers(ctx, group)
	}
	if err != nil {
		return nil, fmt.Errorf("describe group %s: %w", group, err)
	}
	slices.Sort(members)
	return members, nil
}

func (c *Client) modernMembers(ctx context.Context, group string) ([]string, error) {
	const consumerGroupDescribe = 69
	versions, err := c.Admin.ApiVersions(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(versions.Sorted(), func(broker kadm.BrokerApiVersions) bool {
		_, known := broker.KeyMaxVersion(consumerGroupDescribe)
		return known || broker.Err != nil
	}) {
		return nil, nil
	}
	described, err := c.Admin.DescribeConsumerGroups(ctx, group)
	if err == nil {
		err = described[group].Err
	}
	if errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.UnsupportedVersion) {
		return nil, nil
	}
	var members []string
	for _, member := range described[group].Members {
		members = append(members, member.ClientID+" at "+member.ClientHost)
	}
	return members, err
}

// Offsets returns what a group has committed, which is nothing if it does not exist. note.Find reads the result.
func (c *Client) Offsets(ctx context.Context, group string) (kadm.OffsetResponses, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	offsets, err := c.Admin.FetchOffsets(ctx, group)
	if err == nil {
		err = offsets.Error()
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("read the offsets of group %s: %w", group, err)
	}
	return offsets, nil
}

// An Extent is what a partition holds.
type Extent struct {
	Start int64
	// End is where a read-committed consumer stops. HighWater is past it while a transaction is open.
	End, HighWater int64
}

// Extents returns those of a source, by partition.
func (c *Client) Extents(ctx context.Context, source Source) ([]Extent, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var lists [3]kadm.ListedOffsets
	for i, list := range []func(context.Context, ...string) (kadm.ListedOffsets, error){
		c.Admin.ListStartOffsets, c.Admin.ListCommittedOffsets, c.Admin.ListEndOffsets,
	} {
		listed, err := list(ctx, source.KafkaTopic)
		if err == nil {
			err = listed.Error()
		}
		if err == nil && len(listed[source.KafkaTopic]) < int(source.Partitions) {
			err = kerr.UnknownTopicOrPartition
		}
		if err != nil {
			return nil, fmt.Errorf("list the offsets of the Kafka topic %s: %w", source.KafkaTopic, err)
		}
		lists[i] = listed
	}
	extents := make([]Extent, source.Partitions)
	for p := range source.Partitions {
		at := func(list int) int64 { return max(lists[list][source.KafkaTopic][p].Offset, 0) }
		extents[p] = Extent{Start: at(0), End: at(1), HighWater: at(2)}
	}
	return extents, nil
}
