//go:build linux

package main

import (
	"crypto/rand"
	mathrand "math/rand/v2"
)

// workload is one kind of traffic, and the arms that meet it beside bare.
type workload struct {
	name, title string
	arms        []arm
	connections int
	tokens      func(*lab) []string
	bodies      func(*mathrand.Rand) [][]byte
	reply       func(*mathrand.Rand) reply

	fresh    bool // no token is sent twice
	refused  bool // every arm but bare must answer 401
	sessions bool // each person has a session
	twoCores bool // the proxy may use the load's core too
}

const (
	chartWorkload = "small-rs256"
	freshPerTurn  = 8000
	mebibyte      = 1 << 20
)

var workloads = []workload{
	small("small-eddsa", "Small calls, EdDSA, 10,000 people", nil, defaults, baseline, oauthProxy),
	small(chartWorkload, "Small calls, RS256, 10,000 people",
		func(w *workload) { w.tokens = remembered("RS256") }, defaults, baseline, oauthProxy, haproxy),
	small("small-sse", "Small calls, answered as SSE", func(w *workload) { w.reply = replyOf(eventStream, prose, 120) }, defaults),
	small("small-few", "Small calls, EdDSA, 100 people", func(w *workload) {
		w.tokens = func(l *lab) []string { return l.issuer.tokens("EdDSA", 100) }
	}, defaults),
	small("small-static", "Small calls, one static token", func(w *workload) { w.tokens = only(staticToken) }, withStatic),
	small("everything", "Small calls in sessions, EdDSA; everything adds rules, a rate limit and the assertion",
		func(w *workload) { w.sessions = true }, defaults, everything),
	small("new-tokens", "Every token new, EdDSA", func(w *workload) {
		w.fresh, w.tokens = true, func(l *lab) []string { return l.issuer.tokens("EdDSA", (l.rounds+1)*freshPerTurn) }
	}, defaults, baseline),
	small("no-token", "No token: refused, while bare proxies", func(w *workload) { w.refused, w.tokens = true, only("") }, defaults),
	small("junk-token", "A junk token: refused, while bare proxies", func(w *workload) {
		w.refused, w.tokens = true, only(rand.Text(), "eyJ"+rand.Text()+"."+rand.Text()+"."+rand.Text())
	}, defaults),
	largeArguments("prose", prose),
	largeArguments("base64", base64Text),
	largeArguments("objects", objects),
	largeArguments("code", code),
	largeResult("json-prose", jsonType, prose),
	largeResult("json-base64", jsonType, base64Text),
	largeResult("json-objects", jsonType, objects),
	largeResult("json-quoted", jsonType, quotedJSON),
	largeResult("sse-prose", eventStream, prose),
	largeResult("sse-base64", eventStream, base64Text),
	small("plain", "Small calls, EdDSA: both arms without any setting", nil, plainBare, plainDefaults),
	small("settings", "Small calls, 128 at once: bare without each setting, and both arms without any", func(w *workload) { w.connections = 128 },
		bare.lacking("no buffers", requestBuffers), bare.lacking("32 idle", idleConnections), plainBare, plainDefaults),
	small("two-cores", "Small calls, EdDSA, the proxy on two cores", func(w *workload) { w.twoCores = true }, defaults),
}

func small(name, title string, change func(*workload), arms ...arm) workload {
	w := workload{
		name: name, title: title, arms: arms, connections: 32,
		tokens: remembered("EdDSA"), bodies: calls(1000, prose, 120), reply: replyOf(jsonType, prose, 120),
	}
	if change != nil {
		change(&w)
	}
	return w
}

func fewPeople(w *workload) {
	w.connections, w.tokens = 8, func(l *lab) []string { return l.issuer.tokens("EdDSA", 64) }
}

func largeArguments(name string, s shape) workload {
	return small("arguments-"+name, "1 MiB of arguments: "+name, func(w *workload) {
		fewPeople(w)
		w.bodies = calls(4, s, mebibyte)
	}, defaults, baseline)
}

func largeResult(name, contentType string, s shape) workload {
	return small("result-"+name, "A 1 MiB result: "+name, func(w *workload) {
		fewPeople(w)
		w.bodies, w.reply = calls(64, prose, 120), replyOf(contentType, s, mebibyte)
	}, defaults)
}

func remembered(alg string) func(*lab) []string {
	return func(l *lab) []string { return l.issuer.tokens(alg, people) }
}

func only(tokens ...string) func(*lab) []string {
	return func(*lab) []string { return tokens }
}
