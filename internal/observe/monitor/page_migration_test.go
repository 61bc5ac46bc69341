package monitor

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/internal/migrate/progress"
	"github.com/topicferry/topicferry/internal/store/state"
)

func testPageShowsTheMigration(t *testing.T, browser context.Context) {
	const markup = `<img src=x onerror="window.hit=1">`
	var latest atomic.Pointer[progress.Report]
	latest.Store(&progress.Report{Time: time.Now(), Topics: []progress.Topic{{
		Route: "team-000", Name: "orders", Phase: progress.MovingGroups, Next: "Run `topicferry cutover --group audit`.", Lag: new(int64(1200)),
		Groups:    []progress.Group{{Name: "billing", Phase: state.OnPubSub}, {Name: "audit", Phase: state.CuttingOver}},
		Producers: progress.Producers{Writing: progress.Yes, Detail: "a producer wrote 2 seconds ago"},
		Retire:    progress.Retirement{Answer: progress.No, Reasons: []string{"one reason", "another"}},
	}, {
		Route: "team-001", Name: markup, Phase: progress.Unknown, Next: "`" + markup + "`", Groups: []progress.Group{},
		Producers: progress.Producers{Writing: progress.CannotTell, Detail: markup},
		Retire:    progress.Retirement{Answer: progress.CannotTell, Reasons: []string{markup}},
	}}})
	providers := Providers{Status: newBoard(manyRoutes(2)...).read, Migration: func(context.Context) progress.Report { return *latest.Load() }}
	server, err := start(anyPort, "v1.2.3", providers, quickly, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	page := openTab(t, browser, home(server))

	page.await(`text("#progress") === "1 moving groups · 1 unknown"`)
	page.equal(`text(".topic, .via")`, "orders|route team-000 · lag 1,200|"+markup+"|route team-001")
	page.equal(`text(".groups span")`, "billing on Pub/Sub|audit cutting over")
	page.equal(`text(".producers")`, "A producer wrote 2 seconds ago|Cannot tell: "+markup)
	page.equal(`text(".retire")`, "No: one reason; another|Cannot tell: "+markup)
	page.equal(`text(".next code")`, "topicferry cutover --group audit|"+markup)
	page.equal(`[window.hit, document.querySelectorAll("main img").length]`, ",0")
	page.screenshot("migration")
	page.do(chromedp.EmulateViewport(320, 1400))
	page.require(`document.documentElement.scrollWidth <= innerWidth`)
	page.screenshot("migration-narrow")

	page.value(`location.hash = "filter=billing"`)
	page.await(`text(".topic") === "orders"`)
	latest.Store(&progress.Report{Time: time.Now(), Error: "cannot ask Kafka", Topics: []progress.Topic{}})
	page.await(`text("#progress") === "Cannot ask Kafka" && text(".topic") === ""`)
}
