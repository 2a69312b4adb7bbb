package testbed

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Caddy is a running Caddy process.
type Caddy struct {
	Addr      string // of the site: 127.0.0.1:port
	URL       string // http://Addr
	Resource  string // URL/mcp
	AdminAddr string
	Dir       string // home and working directory; Caddy's files are in config/ and data/

	Stdout Output // the call log, by default
	Stderr Output // Caddy's own log, by default

	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs Caddy with a Caddyfile or a JSON config, and returns once it serves.
// In the config, {{url}}, {{addr}} and {{port}} stand for a free address on
// loopback, and {{dir}} for a temporary directory. A Caddyfile gets global
// options that keep it on loopback. The admin endpoint must be left as it is.
//
// A data race or a panic in Caddy fails the test, and a failed test shows Caddy's logs.
func Start(t testing.TB, config string, opts ...Option) *Caddy {
	t.Helper()
	s := newSettings(t, opts)
	c := &Caddy{Addr: cmp.Or(s.addr, Addr(t)), AdminAddr: Addr(t), Dir: s.dir, exited: make(chan struct{})}
	c.URL = "http://" + c.Addr
	c.Resource = c.URL + "/mcp"

	config, adapter := c.prepare(t, config)
	args := []string{"run", "--config", File(t, "config", config), "--adapter", adapter}
	c.cmd = s.command(context.Background(), t, c.AdminAddr, args)
	c.cmd.Stdout, c.cmd.Stderr = &c.Stdout, &c.Stderr
	must(t, c.cmd.Start())
	go func() {
		_ = c.cmd.Wait() // tests end Caddy with signals; crashes are found in its log
		close(c.exited)
	}()
	t.Cleanup(func() {
		c.Stop(t)
		checkForCrash(t, c.Stderr.String())
		if t.Failed() {
			t.Logf("Caddy's stdout:\n%s\nCaddy's stderr:\n%s", c.Stdout.tail(), c.Stderr.tail())
		}
	})

	// Reading the config waits for the load that is under way.
	Eventually(t, "Caddy to start", func() bool {
		if c.hasExited() {
			t.Fatalf("Caddy did not start with:\n%s", config)
		}
		resp, err := send(NewRequest(t, http.MethodGet, "http://"+c.AdminAddr+"/config/", ""))
		return err == nil && strings.HasPrefix(resp.Body, "{")
	})
	return c
}

// Admin sends a request to the admin API. A body is JSON unless a header says otherwise.
func (c *Caddy) Admin(t testing.TB, method, path, body string, headers ...string) *Response {
	t.Helper()
	// Every load replaces the admin server, and the old one drops connections
	// that it has not begun to serve. Trying those again repeats nothing.
	var resp *Response
	Eventually(t, "the admin API to answer", func() bool {
		if c.hasExited() {
			t.Fatal("Caddy has exited")
		}
		var err error
		resp, err = send(NewRequest(t, method, "http://"+c.AdminAddr+path, body, headers...))
		return err == nil
	})
	return resp
}

// Load offers Caddy a config in the form that [Start] takes, and returns the
// admin API's answer. Caddy provisions it anew even when it is unchanged.
func (c *Caddy) Load(t testing.TB, config string) *Response {
	t.Helper()
	config, adapter := c.prepare(t, config)
	resp := c.Admin(t, http.MethodPost, "/load", config,
		"Content-Type: application/"+cmp.Or(adapter, "json"), "Cache-Control: must-revalidate")
	// An adapter's warnings are written first, which fixes the status at 200.
	if resp.Status == http.StatusOK && strings.Contains(resp.Body, `{"error":`) {
		resp.Status = http.StatusBadRequest
	}
	c.awaitHandover(t)
	return resp
}

// Reload is [Caddy.Load] for a config that must load.
func (c *Caddy) Reload(t testing.TB, config string) {
	t.Helper()
	c.Load(t, config).Want(t, http.StatusOK)
}

// ReadFile returns the file at that path under Dir, or "" while there is none.
func (c *Caddy) ReadFile(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(c.Dir, name))
	if !errors.Is(err, os.ErrNotExist) {
		must(t, err)
	}
	return string(content)
}

// PID returns the process id.
func (c *Caddy) PID() int { return c.cmd.Process.Pid }

// Signal sends a signal and does not wait.
func (c *Caddy) Signal(t testing.TB, sig os.Signal) {
	t.Helper()
	if err := c.cmd.Process.Signal(sig); !errors.Is(err, os.ErrProcessDone) {
		must(t, err)
	}
}

// Stop shuts Caddy down in good order. Stdout and Stderr are complete afterwards.
func (c *Caddy) Stop(t testing.TB) {
	t.Helper()
	c.Signal(t, syscall.SIGTERM)
	select {
	case <-c.exited:
	case <-time.After(Patience):
		t.Error("Caddy did not stop on SIGTERM")
		c.Kill(t)
	}
}

// Kill ends Caddy at once. Stdout and Stderr are complete afterwards.
func (c *Caddy) Kill(t testing.TB) {
	t.Helper()
	c.Signal(t, os.Kill)
	<-c.exited
}

func (c *Caddy) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}
