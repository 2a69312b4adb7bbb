package e2e

import (
	"strings"
	"testing"
)

func TestHiddenMetadataIsWarnedOfAtLoad(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := func(host string, directives ...string) string {
		block := withDirectives("http://"+host+":{{port}} {\n}\n", directives...)
		return strings.ReplaceAll(block, "{{url}}", "https://"+host)
	}
	part := r.part("handle", "a", r.issuer)
	r.start(t, site("hidden.test", part)+
		site("discovered.test", part, "mcp_discovery")+
		site("whole.test", strings.Replace(part, "/a/*", "", 1))+
		site("listed.test", "@mcp path /a/* /.well-known/*", strings.Replace(part, "/a/*", "@mcp", 1)))
	r.Stop(t)
	warnings := r.Stderr.Lines(`"warn"`, "mcp_discovery")
	if len(warnings) != 1 || !strings.Contains(warnings[0], "https://hidden.test"+metadataPath+"/a/mcp") {
		t.Errorf("warnings: %q", warnings)
	}
}
