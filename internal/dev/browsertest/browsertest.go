// Package browsertest drives headless Chromium in tests. Its methods fail the
// test, and so does any script error or breach of a content security policy.
package browsertest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/steptable/steptable/internal/dev/pgtest"
)

const patience = time.Minute

// Browser is one tab of a browser of its own.
type Browser struct {
	t   testing.TB
	ctx context.Context
}

// Open starts the Chromium that CHROMIUM names, or that is on PATH. Without one
// it skips the test, or fails it if CI is "true".
func Open(t testing.TB) *Browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(find(t)), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stop := chromedp.NewContext(allocator)
	watched := make(chan struct{})
	t.Cleanup(func() {
		stop()
		stopAllocator()
		<-watched
	})
	started := chromedp.Do(ctx)
	messages := chromedp.Console(ctx)
	go func() {
		defer close(watched)
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Source == "security" {
				t.Errorf("in the browser: %s", message)
			}
		}
	}()
	if started != nil {
		t.Fatalf("start Chromium: %v", started)
	}
	// Among several browsers none is sure to have the focus, without which :focus matches nothing.
	if _, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true}); err != nil {
		t.Fatalf("give Chromium the focus: %v", err)
	}
	return &Browser{t, ctx}
}

func find(t testing.TB) string {
	t.Helper()
	for _, name := range []string{os.Getenv("CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	const advice = "this test needs Chromium: put it on PATH, or name it in CHROMIUM"
	if os.Getenv("CI") == "true" {
		t.Fatal(advice)
	}
	t.Skip(advice)
	return ""
}

func run[T any](b *Browser, what string, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatalf("%s: %v", what, err)
	}
	return value
}

// Visit loads a page.
func (b *Browser) Visit(url string) {
	b.t.Helper()
	run(b, "visit "+url, chromedp.Navigate(url))
}

// Click clicks, with the mouse, the first element that matches a CSS selector.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	run(b, "click "+selector, chromedp.Click(chromedp.CSS(selector)))
}

// Press types into whatever has the focus. "\r" is Enter.
func (b *Browser) Press(keys string) {
	b.t.Helper()
	run(b, "press "+keys, chromedp.KeyEvent(keys))
}

// Shortcut presses a key that the page handles. Press would type its character as well.
func (b *Browser) Shortcut(key string) {
	b.t.Helper()
	if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: key, Text: key}); err != nil {
		b.t.Fatalf("press %s: %v", key, err)
	}
}

// Fill sets a field's value.
func (b *Browser) Fill(selector, value string) {
	b.t.Helper()
	b.Await(selector, "")
	Eval[string](b, fmt.Sprintf("document.querySelector(%s).value = %s", literal(selector), literal(value)))
}

// Escape presses that key.
func (b *Browser) Escape() {
	b.t.Helper()
	b.Press("\x1b")
}

// Reload loads the page again, as its button does.
func (b *Browser) Reload() {
	b.t.Helper()
	run(b, "reload", chromedp.Reload())
}

// Holds checks a field's value.
func (b *Browser) Holds(selector, want string) {
	b.t.Helper()
	if got := Eval[string](b, fmt.Sprintf("document.querySelector(%s).value", literal(selector))); got != want {
		b.t.Errorf("%s holds %q, want %q", selector, got, want)
	}
}

// InSight checks that the middle of each element is on the screen, and that nothing covers it.
func (b *Browser) InSight(selectors ...string) {
	b.t.Helper()
	for _, selector := range selectors {
		if !Eval[bool](b, fmt.Sprintf(`(e => {
			const box = e.getBoundingClientRect();
			return e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
		})(document.querySelector(%s))`, literal(selector))) {
			b.t.Errorf("%s is out of sight", selector)
		}
	}
}

// FitsFingers checks that the page is no wider than the screen, and that each button is 44 pixels high.
func (b *Browser) FitsFingers() {
	b.t.Helper()
	if Eval[bool](b, "document.documentElement.scrollWidth > innerWidth") {
		b.t.Errorf("%s is wider than the screen", Eval[string](b, "document.title"))
	}
	if small := Eval[[]string](b, `[...document.querySelectorAll("button, .button, summary, nav a")]
		.filter(e => e.checkVisibility() && e.getBoundingClientRect().height < 44).map(e => e.textContent)`); len(small) > 0 {
		b.t.Errorf("these buttons are too small: %q", small)
	}
}

// Upload chooses a file in a file input.
func (b *Browser) Upload(selector, path string) {
	b.t.Helper()
	run(b, "upload to "+selector, chromedp.SetUploadFiles(chromedp.CSS(selector), []string{path}))
}

// Await waits until an element that matches the selector has the text in it, on this page or one that follows.
func (b *Browser) Await(selector, text string) {
	b.t.Helper()
	check := fmt.Sprintf(`document.readyState === "complete" && [...document.querySelectorAll(%s)].some(e => e.textContent.includes(%s))`, literal(selector), literal(text))
	found := false
	defer func() {
		if !found {
			b.t.Logf("the page says:\n%.2000s", Eval[string](b, `location.href + "\n" + document.body.innerText`))
		}
	}()
	pgtest.Eventually(b.t, fmt.Sprintf("%q in %s", text, selector), func() bool {
		ctx, cancel := context.WithTimeout(b.ctx, patience)
		defer cancel()
		found, _ = chromedp.Run(ctx, chromedp.Evaluate[bool](check)) // it fails while the page changes
		return found
	})
}

// Eval returns the value of a JavaScript expression.
func Eval[T any](b *Browser, expression string) T {
	b.t.Helper()
	return run(b, "evaluate "+expression, chromedp.Evaluate[T](expression))
}

// Screen is a window's size and colour scheme.
type Screen struct {
	Width, Height int64
	Dark          bool
}

// Use changes the screen. The default height is 900.
func (b *Browser) Use(screen Screen) {
	b.t.Helper()
	run(b, "resize", chromedp.EmulateViewport(screen.Width, cmp.Or(screen.Height, 900)))
	scheme := &emulation.MediaFeature{Name: "prefers-color-scheme", Value: "light"}
	if screen.Dark {
		scheme.Value = "dark"
	}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{scheme}}); err != nil {
		b.t.Fatalf("set the colour scheme: %v", err)
	}
}

// Screenshot saves the whole page as name.png in the directory that SCREENSHOTS names, if it is set.
func (b *Browser) Screenshot(name string) {
	b.t.Helper()
	if dir := os.Getenv("SCREENSHOTS"); dir != "" {
		if err := os.WriteFile(filepath.Join(dir, name+".png"), run(b, "screenshot", chromedp.FullScreenshot(100)), 0o644); err != nil {
			b.t.Fatal(err)
		}
	}
}

func literal(s string) string {
	data, _ := json.Marshal(s) // a string always encodes
	return string(data)
}
