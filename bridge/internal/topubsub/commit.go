package topubsub

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/kafka/group"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/continuity"
)

func (m *membership) keepCommitting() {
	commits := streak{name: "commit", action: "commit offsets"}
	for retry.Sleep(m.ctx, group.CommitInterval) {
		// A stop must not cut this commit off: it could still land, after the last one.
		ctx, cancel := context.WithTimeout(context.Background(), route.SettleTimeout)
		failed := m.commit(ctx)
		cancel()
		commits.record(m, failed)
	}
}

// commitFinally commits partitions for the last time. A rebalance that is under way refuses that for a moment.
func (m *membership) commitFinally(partitions []*partition) {
	ctx, cancel := context.WithTimeout(context.Background(), route.SettleTimeout)
	defer cancel()
	for again := true; again; {
		failed := m.commit(ctx)
		again = slices.ContainsFunc(partitions, func(p *partition) bool { return worthRetrying(failed[p.link]) }) &&
			retry.Sleep(ctx, 50*time.Millisecond)
	}
}

func worthRetrying(err error) bool {
	return errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) ||
		err != nil && route.KafkaProblem(err, "", "").State == health.Retrying && !errors.Is(err, kerr.UnknownMemberID)
}

// commit commits every partition that has moved, and returns an error for each link that it failed for.
func (m *membership) commit(ctx context.Context) (failed map[*link]error) {
	m.committing.Lock()
	defer m.committing.Unlock()
	type snapshot struct {
		offset   int64
		revision int
	}
	settled, awaited := map[*partition]snapshot{}, map[*link]bool{}
	refused := m.member.Commit(ctx, func() (offsets []group.Offset) {
		m.publisher.mu.Lock()
		defer m.publisher.mu.Unlock()
		for id, p := range m.partitions {
			position := p.ledger.settledUpTo()
			if !p.unpositioned() && (position.Offset != p.committed || p.revisions.committed < p.revisions.latest) {
				settled[p] = snapshot{position.Offset, p.revisions.latest}
				awaited[p.link] = awaited[p.link] || p.awaitsCommit()
				offsets = append(offsets, group.Offset{Partition: id, Position: position, Metadata: p.note.Metadata()})
			}
		}
		return offsets
	})
	failed = map[*link]error{}
	var noted []*link
	for l, awaits := range awaited {
		if err := refused[l.KafkaTopic]; err != nil {
			failed[l] = err
		} else if awaits {
			noted = append(noted, l)
		}
	}
	if len(noted) > 0 {
		// Each replica commits its note and then reads the group's. So of two configs that start at once, at least one sees the other.
		if _, err := m.fetchCommits(ctx, noted); err != nil {
			for _, l := range noted {
				failed[l] = err
			}
		}
		defer m.publisher.wake()
	}
	for l := range failed {
		l.route.CountAckFailure()
	}
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	for p, then := range settled {
		if failed[p.link] != nil {
			continue
		}
		p.committed = then.offset
		if !p.link.ousted { // which must never begin to read
			p.revisions.committed = then.revision
		}
	}
	return failed
}

// fetchCommits ousts those of the links that another config has begun to use in the group.
// Unlike kafka.Commits, it fails on a group that does not exist: we are in it, so that answer must not pass for a first start.
func (m *membership) fetchCommits(ctx context.Context, links []*link) (kadm.OffsetResponses, error) {
	commits, err := kadm.NewClient(m.services.Cluster).FetchOffsets(ctx, m.name)
	if err = errors.Join(err, commits.Error()); err != nil {
		return nil, err
	}
	for _, l := range links {
		if continuity.Contradicted(l.Link.Link, commits) {
			m.oust(l)
		}
	}
	return commits, nil
}
