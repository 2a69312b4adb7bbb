package mcpauth

import (
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/caddymcpauth/caddy-mcp-auth/calllog"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/inert"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/jsonrpc"
)

// outcomeKey is ours: OpenTelemetry's conventions only name failures.
const outcomeKey = attribute.Key("caddy.mcp.outcome")

// traceMessage describes the request on the span of Caddy's tracing directive.
func (x *exchange) traceMessage() {
	x.traceID, _ = caddyhttp.GetVar(x.r.Context(), "trace_id").(string)
	if x.traceID == "" || x.message.Method == "" {
		return
	}
	span := trace.SpanFromContext(x.r.Context())
	span.SetAttributes(semconv.McpMethodNameKey.String(inert.Text(x.message.Method)))
	switch name := inert.Text(x.loggableName()); x.message.Method {
	case jsonrpc.MethodCallTool:
		span.SetAttributes(semconv.GenAIOperationNameExecuteTool, semconv.GenAIToolName(name))
	case jsonrpc.MethodGetPrompt:
		span.SetAttributes(semconv.GenAIPromptName(name))
	}
}

func (x *exchange) traceOutcome(outcome calllog.Outcome) {
	if x.traceID == "" {
		return
	}
	span := trace.SpanFromContext(x.r.Context())
	span.SetAttributes(outcomeKey.String(string(outcome)))
	switch outcome {
	case calllog.OK, calllog.InputRequired, calllog.Task, calllog.Unknown:
	default:
		span.SetAttributes(semconv.ErrorTypeKey.String(string(outcome)))
	}
}
