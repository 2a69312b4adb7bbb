package mcpauth

import (
	"context"
	"net/http"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/caddymcpauth/caddy-mcp-auth/calllog"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/jsonrpc"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/policy"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/ratelimit"
)

func init() { redis.SetLogger(redisDebugLog{}) }

// redisDebugLog takes what the Redis client would print to stderr, past Caddy's log.
type redisDebugLog struct{}

func (redisDebugLog) Printf(_ context.Context, format string, args ...any) {
	sharedLog().Sugar().Debugf(format, args...)
}

type (
	countersKey struct{ resource string }
	redisKey    struct{ url string }
)

func (r *ruleSet) openLimiter(s settings, redisURL string) {
	var err error
	if r.callLimit != nil || len(r.limits) > 0 {
		r.limiter.Local, err = share(&r.h.held, countersKey{r.h.resource.URL()},
			func() (*ratelimit.Counters, error) { return ratelimit.NewCounters(), nil }, nil)
		s.check(err)
	}
	if redisURL != "" {
		r.limiter.Shared, err = share(&r.h.held, redisKey{redisURL},
			func() (*ratelimit.Redis, error) { return ratelimit.NewRedis(redisURL, logRedis) }, (*ratelimit.Redis).Close)
		s.in("redis").check(err)
	}
}

func logRedis(address string, err error) {
	if err != nil {
		sharedLog().Error("Redis fails; this instance counts rate limits alone until it is back", zap.String("address", address), zap.Error(err))
	} else {
		sharedLog().Info("Redis is back; rate limits are shared again", zap.String("address", address))
	}
}

// checkLimits counts a request that these rules have allowed.
func (x *exchange) checkLimits(rules [2]*policy.Rule) *refusal {
	r := x.h.rules
	limits := make([]*ratelimit.Limit, 0, len(rules)+1)
	for _, rule := range rules {
		if limit := r.limits[rule]; limit != nil {
			limits = append(limits, limit)
		}
	}
	if r.callLimit != nil && x.message.Method == jsonrpc.MethodCallTool {
		limits = append(limits, r.callLimit)
	}
	if len(limits) == 0 {
		return nil
	}
	over := r.limiter.Take(x.caller(), limits)
	if over.Limit == nil {
		return nil
	}
	hint := "rate_limit " + over.Limit.String()
	for _, rule := range rules {
		if r.limits[rule] == over.Limit {
			hint = rule.String() + ": " + hint
		}
	}
	return &refusal{
		status: http.StatusTooManyRequests, reason: reasonRateLimit, rpcCode: codeLimited, outcome: calllog.Limited,
		message: "rate limit reached; try again later", retryAfter: over.Wait, hint: hint,
	}
}
