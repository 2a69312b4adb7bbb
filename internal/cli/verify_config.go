package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
)

// loadJudge provisions a config's mcp_auth handlers and nothing else of it, so
// that no log file or certificate is touched, and returns the one that is meant.
func loadJudge(file, adapter, wanted string, judgeOf JudgeOf) (Judge, error) {
	if file == "-" {
		return nil, errors.New("standard input is for the token; give --config a file")
	}
	ctx, err := caddy.ProvisionContext(&caddy.Config{Logging: &caddy.Logging{Logs: map[string]*caddy.CustomLog{
		"default": {BaseLog: caddy.BaseLog{Level: "FATAL"}}, // The report says what the log would.
	}}})
	if err != nil {
		return nil, err
	}
	config, _, _, err := caddycmd.LoadConfig(file, adapter)
	if err != nil {
		return nil, err
	}
	if config == nil {
		return nil, errors.New("there is no Caddyfile here; name a config with --config")
	}

	var matches []Judge
	var resources []string
	var unloadable error
	for _, raw := range handlersIn(caddy.RemoveMetaFields(config)) {
		module, err := ctx.LoadModuleByID("http.handlers.mcp_auth", raw)
		if err != nil {
			unloadable = errors.Join(unloadable, err)
			continue
		}
		judge := judgeOf(module.(caddy.Module))
		resources = append(resources, fmt.Sprintf("%s (%s)", judge.Resource(), judge.Service()))
		if wanted == "" || wanted == judge.Resource() || wanted == judge.Service() {
			matches = append(matches, judge)
		}
	}
	switch {
	case unloadable != nil && (wanted == "" || matches == nil):
		return nil, unloadable
	case resources == nil:
		return nil, errors.New("the config has no mcp_auth handler")
	case len(matches) > 1 && len(slices.Compact(slices.Sorted(slices.Values(resources)))) < len(resources):
		return nil, fmt.Errorf("handlers share a resource and a service name; give each its own service, and choose one with --resource: %s", strings.Join(resources, ", "))
	case len(matches) != 1:
		return nil, fmt.Errorf("choose one handler with --resource, by its URL or service name: %s", strings.Join(resources, ", "))
	}
	return matches[0], nil
}

// handlersIn finds the mcp_auth handlers at any depth of a JSON config, each once.
func handlersIn(config json.RawMessage) (handlers []json.RawMessage) {
	var children []json.RawMessage
	var object map[string]json.RawMessage
	if json.Unmarshal(config, &object) != nil {
		_ = json.Unmarshal(config, &children) // A value that is no array either has no children.
	}
	if string(object["handler"]) == `"mcp_auth"` {
		delete(object, "handler")
		handler, _ := json.Marshal(object)
		return []json.RawMessage{handler}
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		children = append(children, object[key])
	}
	for _, child := range children {
		for _, handler := range handlersIn(child) {
			if !slices.ContainsFunc(handlers, func(h json.RawMessage) bool { return string(h) == string(handler) }) {
				handlers = append(handlers, handler)
			}
		}
	}
	return handlers
}
