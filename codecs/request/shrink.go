package request

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
)

// shrunkBytes is the size from which a request that is too large loses elements.
const shrunkBytes = MaxBytes * 2 / 3

// shrink cuts a request that is too large down to what its refusal needs, which is its id and some of its targets.
// Decoding all of it would take some twenty times its size. A value that isn't JSON is returned as it is.
func shrink(value []byte) []byte {
	var out bytes.Buffer
	lenient := []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	from, to := jsontext.NewDecoder(bytes.NewBuffer(value), lenient...), jsontext.NewEncoder(&out, lenient...)
	for {
		if err := copyNext(to, from); err != nil {
			return value
		} else if from.StackDepth() == 0 {
			return out.Bytes()
		}
	}
}

// copyNext copies a token, or skips an element or a member. Members have more room, since the id may come last.
func copyNext(to *jsontext.Encoder, from *jsontext.Decoder) error {
	within, tokens := from.StackIndex(from.StackDepth())
	switch next, size := from.PeekKind(), to.OutputOffset(); {
	case within == '[' && next != ']' && size > shrunkBytes:
		return from.SkipValue()
	case within == '{' && next != '}' && tokens%2 == 0 && size > MaxBytes:
		_ = from.SkipValue() // A fault in the name shows again in the value.
		return from.SkipValue()
	}
	start := from.InputOffset()
	token, err := from.ReadToken()
	if err != nil {
		return err
	}
	if from.InputOffset()-start > shrunkBytes && token.Kind() == '"' {
		token = jsontext.String(clip(token.String()))
	}
	return to.WriteToken(token)
}
