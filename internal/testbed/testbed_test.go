package testbed

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
)

func TestMain(m *testing.M) {
	caddy.RegisterModule(panicker{})
	httpcaddyfile.RegisterHandlerDirective("panic", func(httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
		return panicker{}, nil
	})
	Main(m)
}

type panicker struct{}

func (panicker) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.panic", New: func() caddy.Module { return new(panicker) }}
}

func (panicker) ServeHTTP(http.ResponseWriter, *http.Request, caddyhttp.Handler) error {
	panic("on purpose")
}

func TestStartReloadAndStop(t *testing.T) {
	t.Parallel()
	c := Start(t, "{{url}} {\n respond {env.WORD}\n}", Env("WORD=first"))
	c.Get(t, "/").Want(t, http.StatusOK, "first")
	c.Admin(t, http.MethodGet, "/config/apps/http/servers/srv0/listen", "").Want(t, http.StatusOK, c.Addr)

	c.Reload(t, "{\n debug\n}\n{{url}} {\n respond second\n}")
	c.Load(t, "{{url}} {\n @bad path_regexp (\n respond @bad third\n}").Want(t, http.StatusBadRequest, "regexp")
	c.Get(t, "/").Want(t, http.StatusOK, "second")

	c.Stop(t)
	if conn, err := net.Dial("tcp", c.Addr); err == nil {
		conn.Close()
		t.Error("the site still answers after Stop")
	}
}

func TestJSONConfigInFrontOfARealServer(t *testing.T) {
	t.Parallel()
	upstream := NewUpstream(t)
	upstream.Otherwise(demo.NewServer(demo.ServerConfig{}))
	c := Start(t, `{"apps":{"http":{"servers":{"s":{"listen":["{{addr}}"],"routes":[{"handle":[
		{"handler":"reverse_proxy","upstreams":[{"dial":"`+upstream.Addr+`"}]}]}]}}}}}`)
	session, err := demo.Connect(t.Context(), c.Resource, demo.ClientConfig{})
	must(t, err)
	defer session.Close()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "add", Arguments: demo.Numbers{A: 2, B: 3}})
	must(t, err)
	if got, tool := demo.Text(result), upstream.Last(t).Tool; got != "5" || tool != "add" {
		t.Errorf("got %q from the tool %q, want 5 from add", got, tool)
	}
}

func TestRun(t *testing.T) {
	t.Parallel()
	adapt := []string{"adapt", "--adapter", "caddyfile", "--config", "-"}
	if got := Run(t, adapt, Stdin(":1 {\n\trespond {$WORD}\n}\n"), Env("WORD=hello")); got.Code != 0 || !strings.Contains(got.Stdout, "hello") {
		t.Errorf("a good Caddyfile: %+v", got)
	}
	if got := Run(t, adapt, Stdin(":1 {\n\tnonsense\n}\n")); got.Code == 0 || !strings.Contains(got.Stderr, "nonsense") {
		t.Errorf("a bad Caddyfile: %+v", got)
	}
}

// spy keeps the errors that would have failed a test.
type spy struct {
	testing.TB
	errors []string
}

func (s *spy) Errorf(format string, args ...any) {
	s.errors = append(s.errors, fmt.Sprintf(format, args...))
}

func TestAPanicInAHandlerFailsTheTest(t *testing.T) {
	t.Parallel()
	inner := new(spy)
	t.Run("panicking", func(t *testing.T) {
		inner.TB = t
		c := Start(inner, "{{url}} {\n route {\n panic\n }\n}")
		if _, err := send(NewRequest(t, http.MethodGet, c.URL, "")); err == nil {
			t.Error("the handler answered")
		}
	})
	if len(inner.errors) != 1 || !strings.Contains(inner.errors[0], "on purpose") {
		t.Errorf("errors %q, want the panic", inner.errors)
	}
}
