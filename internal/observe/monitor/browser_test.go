package monitor

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

const (
	// requireBrowserVariable turns a missing Chromium from a skip into a failure.
	requireBrowserVariable = "TOPICFERRY_REQUIRE_BROWSER"
	// screenshotsVariable names a folder for pictures of the page, for people to look at.
	screenshotsVariable = "TOPICFERRY_SCREENSHOTS"
	// patience bounds a hang and says nothing about speed.
	patience = time.Minute
)

func startBrowser(t *testing.T) context.Context {
	t.Helper()
	var path string
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if found, err := exec.LookPath(name); err == nil && path == "" {
			path = found
		}
	}
	if path == "" && os.Getenv(requireBrowserVariable) != "" {
		t.Fatalf("chromium is not on PATH, and %s is set", requireBrowserVariable)
	}
	if path == "" {
		t.Skip("chromium is not on PATH")
	}
	// The defaults include --headless, --no-first-run, --disable-background-networking and --disable-sync.
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium refuses to start as root without it
	)
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopAllocator)
	browser, stopBrowser := chromedp.NewContext(allocator)
	t.Cleanup(stopBrowser)
	if err := chromedp.Do(browser); err != nil {
		t.Fatalf("start %s: %v", path, err)
	}
	return browser
}

// tab shows the status page. A script error or a breach of the content policy fails its test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// pageHelpers shortens the tests' expressions.
const pageHelpers = `
	const all = (selector) => [...document.querySelectorAll(selector)].filter((element) => element.checkVisibility());
	const text = (selector) => all(selector).map((element) => element.textContent).join("|");
	const names = () => all("tbody .name").map((element) => element.textContent);`

func openTab(t *testing.T, browser context.Context, url string) tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(browser)
	messages, drained := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(drained)
		for message, err := range messages {
			if err != nil {
				return
			}
			if !strings.Contains(message.Text, "net::ERR_") { // a test stops the server on purpose
				t.Errorf("the browser's console says: %s", message)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		<-drained
	})
	page := tab{t, ctx}
	page.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(url))
	page.await(`text("#connection") === "Live"`)
	return page
}

func (p tab) do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, actions...); err != nil {
		p.t.Fatal(err)
	}
}

// value is a JavaScript expression's value as a string.
func (p tab) value(expression string) string {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[string](fmt.Sprintf("{%s String(%s) }", pageHelpers, expression)))
	if err != nil {
		p.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

func (p tab) equal(expression, want string) {
	p.t.Helper()
	if got := p.value(expression); got != want {
		p.t.Errorf("%s is %q, want %q", expression, got, want)
	}
}

func (p tab) require(condition string) {
	p.t.Helper()
	p.equal(condition, "true")
}

func (p tab) await(condition string) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); p.value(condition) != "true"; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("%s never came true. The page begins:\n%.1000s", condition, p.value("document.body.innerText"))
		}
	}
}

// pressSlash sends the key and its character as one event, as a keyboard does, so that the page can swallow it.
func (p tab) pressSlash() {
	p.t.Helper()
	press := input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"}
	if _, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, press); err != nil {
		p.t.Fatal(err)
	}
}

func (p tab) prefer(scheme string) {
	p.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		p.t.Fatal(err)
	}
}

func (p tab) screenshot(name string) {
	p.t.Helper()
	folder := os.Getenv(screenshotsVariable)
	if folder == "" {
		return
	}
	picture, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
	if err == nil {
		err = os.WriteFile(filepath.Join(folder, name+".png"), picture, 0o644)
	}
	if err != nil {
		p.t.Fatal(err)
	}
}
