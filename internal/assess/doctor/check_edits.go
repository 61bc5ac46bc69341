package doctor

import (
	"context"

	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/store/continuity"
)

// editFacts are how the links differ from what they were when they last ran.
type editFacts struct {
	edits []continuity.Change
	// editsErr says why some links could not be compared.
	editsErr error
}

func (f *facts) readEdits(ctx context.Context, admin *provision.Admin) {
	if len(f.cfg.Routes) == 0 {
		return
	}
	edits, err := admin.ReviewEdits(ctx, f.options.Routes)
	f.editsErr = err
	if err == nil {
		f.edits, f.editsErr = edits.Changes, edits.Gap
	}
}

func checkEdits(f *facts, c *Check) {
	if len(f.cfg.Routes) == 0 || !c.needsKafka(f) || !c.needsPubSub(f) {
		return
	}
	c.Checked = len(f.links)
	for _, edit := range f.edits {
		switch edit.Effect {
		case continuity.Held:
			c.add(Fail, edit.KafkaTopic, edit.Cure, "route %s would be held, as %s", edit.Route, edit.Cause)
		case continuity.Waits:
			c.add(Warn, edit.KafkaTopic, edit.Cure, "route %s would wait, as %s", edit.Route, edit.Cause)
		case continuity.GoesOn:
		}
	}
	if f.editsErr != nil {
		c.add(Warn, f.cfg.Kafka.StateTopic, fixUnless(f.editsErr, "Run doctor with READ on the state topic and DESCRIBE on the bridge's groups."),
			"could not tell what the links were when they last ran: %s", why(f.editsErr))
	}
}
