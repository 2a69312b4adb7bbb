package jsonrpc

import (
	"errors"
	"net/http"
	"strings"
	"testing"
)

func TestCheckHeaders(t *testing.T) {
	tool := Request{Method: "tools/call", Name: "café"}
	for name, tc := range map[string]struct {
		request        Request
		methods, names []string
		cause          string
	}{
		"no headers":              {tool, nil, nil, ""},
		"both agree":              {tool, []string{"tools/call"}, []string{"café"}, ""},
		"an encoded name":         {tool, nil, []string{"=?base64?Y2Fmw6k=?="}, ""},
		"a method without a name": {Request{Method: "ping"}, []string{"ping"}, []string{"x"}, ""},
		"another method":          {tool, []string{"tools/list"}, nil, "body's method"},
		"another letter case":     {tool, []string{"Tools/Call"}, nil, "body's method"},
		"a method on a response":  {Request{IsResponse: true}, []string{"ping"}, nil, "body's method"},
		"another name":            {tool, nil, []string{"read"}, "params.name"},
		"an empty name":           {tool, nil, []string{""}, "params.name"},
		"another encoded name":    {tool, nil, []string{"=?base64?cmVhZA==?="}, "params.name"},
		"another uri":             {Request{Method: "resources/read", Name: "a"}, nil, []string{"b"}, "params.uri"},
		"another task":            {Request{Method: "tasks/get", Name: "a"}, nil, []string{"b"}, "params.taskId"},
		"bad base64":              {tool, nil, []string{"=?base64?!?="}, "base64"},
		"a name like an encoding": {Request{Method: "tools/call", Name: "=?base64?YQ==?="}, nil, []string{"=?base64?YQ==?="}, "params.name"},
		"two methods":             {tool, []string{"tools/call", "ping"}, nil, "repeated"},
		"two names":               {tool, nil, []string{"café", "read"}, "repeated"},
	} {
		t.Run(name, func(t *testing.T) {
			err := tc.request.CheckHeaders(http.Header{"Mcp-Method": tc.methods, "Mcp-Name": tc.names})
			if (err == nil) != (tc.cause == "") || err != nil && (err.Code != -32020 || !strings.Contains(err.Message, tc.cause)) {
				t.Errorf("got %v, want an error about %q", err, tc.cause)
			}
		})
	}
}

func TestCheckMediaType(t *testing.T) {
	for name, tc := range map[string]struct {
		types, codings []string
		want           error
	}{
		"plain JSON":            {[]string{"application/json"}, nil, nil},
		"another letter case":   {[]string{"Application/json"}, nil, nil},
		"a quoted charset":      {[]string{`application/json;Charset="UTF-8"`}, []string{"Identity"}, nil},
		"text":                  {[]string{"text/plain"}, nil, errMediaType},
		"a longer subtype":      {[]string{"application/json-seq"}, nil, errMediaType},
		"none":                  {nil, nil, errMediaType},
		"two types":             {[]string{"application/json", "text/plain"}, nil, errMediaType},
		"a list of types":       {[]string{"application/json, text/plain"}, nil, errMediaType},
		"UTF-7":                 {[]string{"application/json; charset=utf-7"}, nil, errCharset},
		"two charsets":          {[]string{"application/json; charset=utf-8; charset=utf-7"}, nil, errMediaType},
		"an overridden charset": {[]string{"application/json; charset=utf-7; charset*=utf-8''utf-8"}, nil, errMediaType},
		"gzip":                  {[]string{"application/json"}, []string{"gzip"}, errEncoding},
		"gzip after identity":   {[]string{"application/json"}, []string{"identity", "gzip"}, errEncoding},
	} {
		t.Run(name, func(t *testing.T) {
			if err := CheckMediaType(http.Header{"Content-Type": tc.types, "Content-Encoding": tc.codings}); !errors.Is(err, tc.want) {
				t.Errorf("got %v, want %v", err, tc.want)
			}
		})
	}
}
