package policy

import "github.com/caddymcpauth/caddy-mcp-auth/internal/jsonrpc"

// specified reports whether a client may send this method in some revision of MCP, from
// 2024-11-05 to 2026-07-28, or in its tasks extension.
func specified(method string) bool {
	switch method {
	case jsonrpc.MethodCallTool, "tools/list", jsonrpc.MethodGetPrompt, "prompts/list",
		"initialize", "server/discover", "ping", "logging/setLevel", "completion/complete", "subscriptions/listen",
		"resources/list", "resources/templates/list", "resources/read", "resources/subscribe", "resources/unsubscribe",
		"tasks/get", "tasks/list", "tasks/result", "tasks/update", "tasks/cancel",
		"notifications/initialized", "notifications/cancelled", "notifications/progress",
		"notifications/roots/list_changed", "notifications/tasks/status":
		return true
	}
	return false
}
