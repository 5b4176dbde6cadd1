package xds

import (
	"errors"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// This file reads and writes protobuf one field at a time, so that what is not needed can be passed over.

// field lies from start to end in its message.
type field struct {
	number     protowire.Number
	value      []byte
	start, end int
}

// eachField visits the fields that have a length, which are all that requests and nodes have.
func eachField(data []byte, visit func(field) error) error {
	for at := 0; at < len(data); {
		number, kind, tagSize := protowire.ConsumeTag(data[at:])
		if tagSize < 0 {
			return protowire.ParseError(tagSize)
		}
		f, size := field{number: number, start: at}, 0
		if kind == protowire.BytesType {
			f.value, size = protowire.ConsumeBytes(data[at+tagSize:])
		} else {
			size = protowire.ConsumeFieldValue(number, kind, data[at+tagSize:])
		}
		if size < 0 {
			return protowire.ParseError(size)
		}
		at += tagSize + size
		if f.end = at; kind != protowire.BytesType {
			continue
		}
		if err := visit(f); err != nil {
			return err
		}
	}
	return nil
}

func text(value []byte) (string, error) {
	if !utf8.Valid(value) {
		return "", errors.New("a string field is not valid UTF-8")
	}
	return string(value), nil
}

func appendText(to []string, value []byte) ([]string, error) {
	decoded, err := text(value)
	return append(to, decoded), err
}

func appendField(to []byte, field protowire.Number, value string) []byte {
	return protowire.AppendString(protowire.AppendTag(to, field, protowire.BytesType), value)
}
