package testbed

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// An Option adjusts the process of [Start] or [Run].
type Option func(*settings)

type settings struct {
	env              []string
	dir, addr, stdin string
}

// Env adds NAME=value pairs to the environment.
func Env(pairs ...string) Option { return func(s *settings) { s.env = append(s.env, pairs...) } }

// Dir sets the home and working directory. Processes that share it share Caddy's storage.
func Dir(dir string) Option { return func(s *settings) { s.dir = dir } }

// At sets the address of the site, which should come from [Addr].
func At(addr string) Option { return func(s *settings) { s.addr = addr } }

// Stdin sets the standard input.
func Stdin(text string) Option { return func(s *settings) { s.stdin = text } }

func newSettings(t testing.TB, opts []Option) settings {
	t.Helper()
	var s settings
	for _, opt := range opts {
		opt(&s)
	}
	if s.dir == "" {
		// Not t.TempDir, whose name comes from the test's and may not survive a Caddyfile.
		dir, err := os.MkdirTemp("", "testbed")
		must(t, err)
		t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
		s.dir = dir
	}
	return s
}

// command returns this binary as Caddy. It inherits next to nothing, so that
// neither the developer's variables nor their own Caddy play a part.
func (s settings) command(ctx context.Context, t testing.TB, admin string, args []string) *exec.Cmd {
	t.Helper()
	if !mainCalled {
		t.Fatal("call testbed.Main from this package's TestMain")
	}
	self, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Dir = s.dir
	cmd.Stdin = strings.NewReader(s.stdin)
	cmd.Env = append([]string{
		parentVar + "=" + strconv.Itoa(os.Getpid()),
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + s.dir,
		"XDG_CONFIG_HOME=" + filepath.Join(s.dir, "config"),
		"XDG_DATA_HOME=" + filepath.Join(s.dir, "data"),
		"GOCOVERDIR=" + cmp.Or(os.Getenv("GOCOVERDIR"), s.dir),
		"CADDY_ADMIN=" + admin,
		"GORACE=atexit_sleep_ms=0",
	}, s.env...)
	return cmd
}

var crash = regexp.MustCompile(`(?m)^WARNING: DATA RACE|^panic: |^fatal error: |panic serving `)

func checkForCrash(t testing.TB, stderr string) {
	t.Helper()
	if at := crash.FindStringIndex(stderr); at != nil {
		t.Errorf("Caddy raced or panicked:\n%.8000s", stderr[at[0]:])
	}
}

// Result is what a command left behind.
type Result struct {
	Stdout, Stderr string
	Code           int // the exit status
}

// Run runs "caddy args..." to its end. The working directory is an empty one
// unless [Dir] says otherwise, so name files by their absolute paths.
func Run(t testing.TB, args []string, opts ...Option) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	cmd := newSettings(t, opts).command(ctx, t, Addr(t), args)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && (!exited || ctx.Err() != nil) {
		t.Fatalf("caddy %q: %v\n%s", args, err, &stderr)
	}
	checkForCrash(t, stderr.String())
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// File writes content to a temporary file with that name, and returns its path.
func File(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(newSettings(t, nil).dir, name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
