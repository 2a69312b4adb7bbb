//go:build linux

package main

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

const (
	jsonType    = "application/json"
	eventStream = "text/event-stream"
)

// shape makes a JSON value of about that many bytes.
type shape func(random *rand.Rand, size int) string

var (
	verbs = strings.Fields("get list search create update delete export summarize")
	nouns = strings.Fields("note project invoice ticket customer time_entry report attachment")
	words = strings.Fields("the of and to a in that it was for on are as with they be at one have this from by " +
		"invoice quarter meeting review budget deadline customer shipment naïve Zürich —")
)

func pick(random *rand.Rand, from []string) string { return from[random.IntN(len(from))] }

func repeat(size int, piece func() string) string {
	var b strings.Builder
	for b.Len() < size {
		b.WriteString(piece())
	}
	return b.String()
}

// prose has a line break about every 300 bytes, some quotes and some non-ASCII.
func prose(random *rand.Rand, size int) string {
	return `"` + repeat(size, func() string {
		switch word := pick(random, words); random.IntN(120) {
		case 0, 1:
			return word + `.\n`
		case 2:
			return `\"` + word + `\" `
		default:
			return word + " "
		}
	}) + `"`
}

// code has an escape every few bytes.
func code(random *rand.Rand, size int) string {
	return strconv.Quote(repeat(size*6/7, func() string {
		return fmt.Sprintf("%sif err := %s(%q); err != nil {\n", strings.Repeat("\t", random.IntN(4)), pick(random, verbs), pick(random, nouns))
	}))
}

func base64Text(random *rand.Rand, size int) string {
	raw := make([]byte, size*3/4)
	for i := range raw {
		raw[i] = byte(random.Uint32())
	}
	return `"` + base64.StdEncoding.EncodeToString(raw) + `"`
}

func objects(random *rand.Rand, size int) string {
	return "[" + repeat(size, func() string {
		return fmt.Sprintf(`{"id":%d,"kind":%q,"amount":%.2f,"open":%t},`, random.IntN(1e6), pick(random, nouns), random.Float64()*1e3, random.IntN(2) == 0)
	}) + "null]"
}

// quotedJSON is what a tool returns when it puts rows into a text result.
func quotedJSON(random *rand.Rand, size int) string { return strconv.Quote(objects(random, size*5/6)) }

func calls(n int, s shape, size int) func(*rand.Rand) [][]byte {
	return func(random *rand.Rand) (bodies [][]byte) {
		for range n {
			bodies = append(bodies, fmt.Appendf(nil, `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"%s_%s",`+
				`"arguments":{"limit":%d,"input":%s},"_meta":{"progressToken":7}}}`,
				pick(random, verbs), pick(random, nouns), random.IntN(100), s(random, size)))
		}
		return bodies
	}
}

// replyOf puts the id last, as the TypeScript SDK does: the outcome is only
// known at the very end.
func replyOf(contentType string, s shape, size int) func(*rand.Rand) reply {
	return func(random *rand.Rand) reply {
		message := `{"result":{"content":[],"structuredContent":{"value":` + s(random, size) + `}},"jsonrpc":"2.0","id":7}`
		if contentType == eventStream {
			message = "event: message\ndata: " + message + "\n\n"
		}
		return reply{contentType, []byte(message)}
	}
}
