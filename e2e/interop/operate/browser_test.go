//go:build interop

// Package operate_test checks the dashboard in Chromium, and the alert rules and Grafana queries with promtool.
package operate_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// browser is a headless Chromium that can reach nothing but 127.0.0.1.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// startBrowser fails the test at its end if the page has thrown, or has broken its content security policy.
func startBrowser(t *testing.T) browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("%v: install it, for example with apt-get install chromium", err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			// The tests cause refusals and outages on purpose.
			if message.Source != "network" {
				t.Errorf("the browser's console: %s", message)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		listening.Wait()
	})
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	harness.Must(b.t, chromedp.Do(ctx, steps...))
}

func (b browser) open(url string, wanted ...string) {
	b.t.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
	b.shows(wanted...)
}

func (b browser) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b browser) press(keys ...string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(strings.Join(keys, "")))
}

// search uses the shortcut. chromedp's own key press would type the slash even though the page has cancelled it.
func (b browser) search(keys ...string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	harness.Must(b.t, err)
	b.press(keys...)
}

// shows waits until the visible text has each of the texts.
func (b browser) shows(wanted ...string) {
	b.t.Helper()
	harness.Eventually(b.t, func() error {
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		if err != nil {
			return err
		}
		return harness.Contains(text, wanted...)
	})
}

// lacks waits until the visible text has none of the texts.
func (b browser) lacks(unwanted ...string) {
	b.t.Helper()
	for _, text := range unwanted {
		b.holds(fmt.Sprintf("!document.body.innerText.includes(%q)", text))
	}
}

// holds waits until a JavaScript expression is true.
func (b browser) holds(expression string) {
	b.t.Helper()
	harness.Eventually(b.t, func() error {
		if holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")")); err != nil || holds {
			return err
		}
		return fmt.Errorf("not true: %s", expression)
	})
}
