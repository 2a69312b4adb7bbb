package jsonrpc

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func call(params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":` + params + `}`
}

func members(n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, `"k%d":0,`, i)
	}
	return b.String()
}

func TestParseRequestReads(t *testing.T) {
	type raw = []byte
	for name, tc := range map[string]struct {
		body string
		want Request
	}{
		"a call": {call(`{"name":"a","arguments":{"q":[1]}}`), Request{
			Method: "tools/call", Name: "a", ID: raw(`1`), Params: raw(`{"name":"a","arguments":{"q":[1]}}`), Arguments: raw(`{"q":[1]}`),
		}},
		"white space, escapes and any order": {
			"\r\n{ \"params\" : { \"n\\u0061me\" : \"\\ud83d\\ude00\" } , \"method\" : \"tools\\/call\" , \"id\" : \"x\" }\r\n",
			Request{Method: "tools/call", Name: "😀", ID: raw(`"x"`), Params: raw(`{ "n\u0061me" : "\ud83d\ude00" }`)},
		},
		"a notification":                    {`{"method":"notifications/initialized"}`, Request{Method: "notifications/initialized"}},
		"null id and params":                {`{"id":null,"method":"ping","params":null}`, Request{Method: "ping", ID: raw(`null`), Params: raw(`null`)}},
		"a whole number spelled as a float": {`{"id":-1.0e2,"method":"ping"}`, Request{Method: "ping", ID: raw(`-1.0e2`)}},
		"a resource goes by its uri": {`{"method":"resources/read","params":{"name":"n","uri":"u"}}`, Request{
			Method: "resources/read", Name: "u", Params: raw(`{"name":"n","uri":"u"}`),
		}},
		"a task goes by its id":      {`{"method":"tasks/update","params":{"taskId":"t"}}`, Request{Method: "tasks/update", Name: "t", Params: raw(`{"taskId":"t"}`)}},
		"other methods have no name": {`{"method":"x/y","params":{"name":1}}`, Request{Method: "x/y", Params: raw(`{"name":1}`)}},
		"a result":                   {`{"id":2,"result":{"method":"tools/call"}}`, Request{ID: raw(`2`), IsResponse: true}},
		"an error":                   {`{"id":2,"error":{"code":1}}`, Request{ID: raw(`2`), IsResponse: true}},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := ParseRequest([]byte(tc.body))
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestArgumentsAreTheToolsBusiness(t *testing.T) {
	for name, args := range map[string]string{
		"a lone surrogate":   `{"s":"\ud800","\udc00":1}`,
		"a NUL":              `{"s":"\u0000"}`,
		"repeated keys":      `{"a":1,"a":2,"A":3}`,
		"protocol keys":      `{"name":"x","Name":"y","method":"z","params":{"name":"w"}}`,
		"a huge number":      `{"n":1e999}`,
		"many distinct keys": `{` + members(10*maxMembers) + `"z":0}`,
		"the deepest nest":   strings.Repeat("[", maxDepth-2) + strings.Repeat("]", maxDepth-2),
	} {
		t.Run(name, func(t *testing.T) {
			got, err := ParseRequest([]byte(call(`{"arguments":` + args + `,"name":"a"}`)))
			if err != nil || got.Name != "a" || string(got.Arguments) != args {
				t.Errorf("got name %q, %d bytes of arguments, error %v", got.Name, len(got.Arguments), err)
			}
		})
	}
}

var refusals = map[string]struct {
	body  string
	code  int
	cause string
	id    string
}{
	"an empty body":        {" ", CodeParse, "empty", ""},
	"a cut body":           {`{"id":1,"method":"SECRET`, CodeParse, "ends too early", "1"},
	"bad syntax":           {`{"id":1,"SECRET":SECRET}`, CodeParse, "at byte 17", "1"},
	"a trailing comma":     {`{"id":1,"method":"ping",}`, CodeParse, "not valid JSON", "1"},
	"trailing junk":        {call(`{"name":"a"}`) + "SECRET", CodeParse, "trailing data", "1"},
	"a second message":     {call(`{"name":"a"}`) + "\n" + call(`{"name":"b"}`), CodeParse, "trailing data", "1"},
	"a byte order mark":    {"\uFEFF" + call(`{"name":"a"}`), CodeParse, "byte order mark", ""},
	"invalid UTF-8":        {call("{\"name\":\"a\",\"arguments\":\"\xff\"}"), CodeParse, "UTF-8", ""},
	"nesting past a limit": {call(`{"arguments":` + strings.Repeat("[", maxDepth-1)), CodeParse, "10000 levels", "1"},
	"a broken batch":       {`[{"id":1}`, CodeParse, "ends too early", ""},

	"a batch":         {" [" + call(`{"name":"delete"}`) + "]", CodeInvalidRequest, "batches", ""},
	"a string":        {`"SECRET"`, CodeInvalidRequest, "not a JSON object", ""},
	"an empty object": {`{}`, CodeInvalidRequest, "no method", ""},

	"Name after name":         {call(`{"name":"read","Name":"delete"}`), CodeInvalidRequest, `"name" only by letter case`, "1"},
	"Name alone":              {call(`{"Name":"delete"}`), CodeInvalidRequest, "letter case", "1"},
	"name twice":              {call(`{"name":"read","name":"delete"}`), CodeInvalidRequest, `repeats the key "name"`, "1"},
	"name again, escaped":     {call(`{"name":"read","n\u0061me":"delete"}`), CodeInvalidRequest, "repeats", "1"},
	"params with a long s":    {`{"method":"ping","paramſ":{},"id":1}`, CodeInvalidRequest, `"params" only by letter case`, "1"},
	"task with a Kelvin sign": {call(`{"name":"a","tas\u212a":{}}`), CodeInvalidRequest, "letter case", "1"},
	"uri with a dotless i":    {call(`{"name":"a","urı":""}`), CodeInvalidRequest, "letter case", "1"},
	"METHOD":                  {`{"method":"ping","METHOD":"tools/call"}`, CodeInvalidRequest, "letter case", ""},
	"params twice":            {`{"method":"tools/call","params":{"name":"a"},"params":{}}`, CodeInvalidRequest, "repeats", ""},
	"an unknown key twice":    {call(`{"name":"a","SECRET":1,"SECRE\u0054":2}`), CodeInvalidRequest, "params repeats a key", "1"},
	"a key cut by NUL":        {call(`{"name\u0000":"delete","name":"a"}`), CodeInvalidRequest, "NUL", "1"},
	"a key with a surrogate":  {call(`{"name":"a","name\ud800":"delete"}`), CodeInvalidRequest, "surrogate", "1"},
	"too many in params":      {call(`{` + members(maxMembers) + `"name":"a"}`), CodeInvalidRequest, "more than 256 members", "1"},
	"too many in the message": {`{` + members(maxMembers) + `"method":"ping"}`, CodeInvalidRequest, "more than 256 members", ""},

	"a method and a result": {`{"id":1,"method":"ping","result":{}}`, CodeInvalidRequest, "both", "1"},
	"a null method":         {`{"id":1,"method":null}`, CodeInvalidRequest, "method must be a string", "1"},
	"an empty method":       {`{"id":1,"method":""}`, CodeInvalidRequest, "empty", "1"},
	"a method cut by NUL":   {`{"id":1,"method":"tools/call\u0000"}`, CodeInvalidRequest, "NUL", "1"},
	"a long method":         {`{"method":"` + strings.Repeat("m", maxMethod+1) + `"}`, CodeInvalidRequest, "longer than 256", ""},
	"params as a string":    {`{"method":"ping","params":"{}"}`, CodeInvalidRequest, "params must be", ""},
	"an object as id":       {`{"id":{},"method":"ping"}`, CodeInvalidRequest, "id must be", ""},
	"a fraction as id":      {`{"id":1.5,"method":"ping"}`, CodeInvalidRequest, "id must be", ""},
	"an id past 64 bits":    {`{"id":1e30,"method":"ping"}`, CodeInvalidRequest, "id must be", ""},
	"a long id":             {`{"id":"` + strings.Repeat("i", maxID+1) + `","method":"ping"}`, CodeInvalidRequest, "longer than 1024", ""},

	"a call without params":   {`{"id":1,"method":"tools/call"}`, CodeInvalidParams, "params.name must be a string", "1"},
	"an empty name":           {call(`{"name":""}`), CodeInvalidParams, "params.name is empty", "1"},
	"a call by position":      {call(`["delete"]`), CodeInvalidParams, "params.name", "1"},
	"a name in an array":      {call(`{"name":["delete"]}`), CodeInvalidParams, "params.name", "1"},
	"a prompt without a name": {`{"method":"prompts/get","params":{}}`, CodeInvalidParams, "params.name", ""},
	"a number as uri":         {`{"method":"resources/read","params":{"uri":1}}`, CodeInvalidParams, "params.uri", ""},
	"a name with a surrogate": {call(`{"name":"SECRET\udc00"}`), CodeInvalidParams, "surrogate", "1"},
	"a name cut by NUL":       {call(`{"name":"delete\u0000"}`), CodeInvalidParams, "NUL", "1"},
	"a long name":             {call(`{"name":"` + strings.Repeat("n", maxName+1) + `"}`), CodeInvalidParams, "longer than 65536", "1"},
}

func TestParseRequestRefuses(t *testing.T) {
	for name, tc := range refusals {
		t.Run(name, func(t *testing.T) {
			got, err := ParseRequest([]byte(tc.body))
			if err == nil {
				t.Fatalf("accepted as %+v", got)
			}
			if err.Code != tc.code || !strings.Contains(err.Message, tc.cause) || string(got.ID) != tc.id {
				t.Errorf("got %d %q with id %q; want %d about %q with id %q", err.Code, err, got.ID, tc.code, tc.cause, tc.id)
			}
			if strings.Contains(err.Message, "SECRET") {
				t.Errorf("the message quotes the body: %s", err)
			}
		})
	}
}

func TestValuesAtTheLimitsPass(t *testing.T) {
	for _, body := range []string{
		call(`{` + members(maxMembers-1) + `"name":"` + strings.Repeat("n", maxName) + `"}`),
		`{"id":"` + strings.Repeat("i", maxID-2) + `","method":"` + strings.Repeat("m", maxMethod) + `"}`,
	} {
		if _, err := ParseRequest([]byte(body)); err != nil {
			t.Error(err)
		}
	}
}

func TestMaximalBodiesAllocateLessThanTheirSize(t *testing.T) {
	const size = 4 << 20
	for name, tc := range map[string]struct {
		body string
		ok   bool
	}{
		"open arrays":                {strings.Repeat("[", size), false},
		"open objects in arguments":  {call(`{"arguments":` + strings.Repeat(`{"a":`, size/5)), false},
		"distinct keys in params":    {call(`{` + members(size/12) + `"name":"a"}`), false},
		"distinct keys in the top":   {`{` + members(size/12) + `"method":"a"}`, false},
		"escaped keys in params":     {call(`{` + strings.Repeat(`"\u0061bcdefgh":0,`, size/18) + `"name":"a"}`), false},
		"params again and again":     {`{` + strings.Repeat(`"params":{"name":1},`, size/20) + `"method":"a"}`, false},
		"distinct keys in arguments": {call(`{"arguments":{` + members(size/12) + `"z":0},"name":"a"}`), true},
		"one string in arguments":    {call(`{"arguments":"` + strings.Repeat("x", size) + `","name":"a"}`), true},
	} {
		t.Run(name, func(t *testing.T) {
			body := []byte(tc.body)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := ParseRequest(body)
			runtime.ReadMemStats(&after)
			if used := after.TotalAlloc - before.TotalAlloc; (err == nil) != tc.ok || used > size {
				t.Errorf("allocated %d bytes, error %v", used, err)
			}
		})
	}
}

func TestAppendError(t *testing.T) {
	for id, want := range map[string]string{"": "null", `"a"`: `"a"`, "7": "7"} {
		got := AppendError([]byte(" "), []byte(id), CodeParse, "a \"b\"\n\xff")
		if want = ` {"jsonrpc":"2.0","id":` + want + `,"error":{"code":-32700,"message":"a \"b\"\n�"}}`; string(got) != want || !json.Valid(got) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
