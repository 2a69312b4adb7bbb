package main

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// TestMain lets the test binary stand in for the command.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_DEMO") != "" {
		main()
		return
	}
	m.Run()
}

// start runs the demo. Its wait function checks that it ends well and leaves no file.
func start(t *testing.T, args ...string) (process *os.Process, stdout *testbed.Output, wait func()) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*testbed.Patience)
	t.Cleanup(cancel)
	home := t.TempDir()
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Dir = home
	cmd.Env = []string{"RUN_DEMO=1", "HOME=" + home, "TMPDIR=" + home, "GOCOVERDIR=" + t.TempDir()}
	var stderr testbed.Output
	stdout = new(testbed.Output)
	cmd.Stdout, cmd.Stderr = stdout, &stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return cmd.Process, stdout, func() {
		t.Helper()
		// The denied call is all that Caddy has to warn of.
		if err := cmd.Wait(); err != nil || len(stderr.Lines()) != len(stderr.Lines("tool add: when is false")) {
			t.Fatalf("exit: %v\nstdout:\n%s\nstderr:\n%s", err, stdout, &stderr)
		}
		if left, err := os.ReadDir(home); err != nil || len(left) > 0 {
			t.Errorf("the demo left %v behind (%v)", left, err)
		}
	}
}

func TestOnceWalksThroughAndExits(t *testing.T) {
	t.Parallel()
	_, stdout, wait := start(t, "-once")
	wait()
	rest := stdout.String()
	for _, step := range []string{
		"mcp_auth {", "401", "resource_metadata=", "/register", "/authorize", "/token",
		"answer: 5", `"outcome":"ok"`, "cannot divide by zero", `"outcome":"tool_error"`, "X-Mcp-User-Email",
		"rules do not allow", `"outcome":"denied"`,
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, step); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", step, stdout)
		}
	}
}

func TestThePrintedCurlLineWorksUntilCtrlC(t *testing.T) {
	t.Parallel()
	process, stdout, wait := start(t)
	stdout.Wait(t, "Ctrl-C")

	_, curl, _ := strings.Cut(stdout.String(), "\n  curl ")
	url, _, _ := strings.Cut(curl, " ")
	flags := map[string][]string{}
	for _, m := range regexp.MustCompile(`(-[Hd]) '(.*?)'`).FindAllStringSubmatch(curl, -1) {
		flags[m[1]] = append(flags[m[1]], m[2])
	}
	req := testbed.NewRequest(t, http.MethodPost, url, strings.Join(flags["-d"], ""), flags["-H"]...)
	testbed.Send(t, req).Want(t, http.StatusOK, "X-Mcp-User-Via: curl")
	stdout.Wait(t, `"via":"curl"`, `"outcome":"ok"`)

	if err := process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	wait()
}
