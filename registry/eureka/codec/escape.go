package codec

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// verbatim marks the bytes that neither format escapes.
var verbatim = func() (table [256]bool) {
	for c := ' '; c <= '~'; c++ {
		table[c] = !strings.ContainsRune(`"\&<>`, c)
	}
	return table
}()

func isVerbatim(text string) bool {
	for i := range len(text) {
		if !verbatim[text[i]] {
			return false
		}
	}
	return true
}

func appendJSONString(buf []byte, text string) []byte {
	if isVerbatim(text) {
		return append(append(append(buf, '"'), text...), '"')
	}
	quoted, _ := json.Marshal(text) // a string always marshals
	return append(buf, quoted...)
}

// appendXMLText escapes as little as it can, because Prometheus copies metadata into labels without unescaping it.
// XML has no way to write a control character, and one would make the whole list unreadable, so it is replaced.
func appendXMLText(buf []byte, text string) []byte {
	if isVerbatim(text) {
		return append(buf, text...)
	}
	for _, r := range text {
		switch {
		case r == '&':
			buf = append(buf, "&amp;"...)
		case r == '<':
			buf = append(buf, "&lt;"...)
		case r == '>':
			buf = append(buf, "&gt;"...)
		case r == '\r':
			buf = append(buf, "&#xd;"...)
		case r < ' ' && r != '\t' && r != '\n', r == 0xFFFE, r == 0xFFFF:
			buf = append(buf, string(unicode.ReplacementChar)...)
		default:
			buf = append(buf, string(r)...)
		}
	}
	return buf
}

// nameLetters are letters that every edition of XML allows in a name: Latin, Greek, Cyrillic, kana, Han and Hangul.
var nameLetters = &unicode.RangeTable{LatinOffset: 4, R16: []unicode.Range16{
	{'A', 'Z', 1}, {'a', 'z', 1}, {0xC0, 0xD6, 1}, {0xD8, 0xF6, 1}, {0xF8, 0x131, 1}, {0x391, 0x3A1, 1}, {0x3A3, 0x3CE, 1},
	{0x410, 0x44F, 1}, {0x3041, 0x3094, 1}, {0x30A1, 0x30FA, 1}, {0x4E00, 0x9FA5, 1}, {0xAC00, 0xD7A3, 1},
}}

// appendXMLName writes a metadata key as XStream's XmlFriendlyNameCoder does. It also escapes the colon,
// which a parser that knows namespaces would take for an undeclared prefix.
func appendXMLName(buf []byte, key string) []byte {
	for i, r := range key {
		switch {
		case 'a' <= r && r <= 'z', i > 0 && (r == '-' || r == '.' || '0' <= r && r <= '9'):
			buf = append(buf, byte(r))
		case unicode.Is(nameLetters, r):
			buf = append(buf, string(r)...)
		case r == '_':
			buf = append(buf, "__"...)
		case r == '$':
			buf = append(buf, "_-"...)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				buf = fmt.Appendf(buf, "_.%04x", unit)
			}
		}
	}
	return buf
}

var nameEscape = regexp.MustCompile(`__|_-|(?:_\.[[:xdigit:]]{4})+`)

// unescapeXMLName reverses appendXMLName. An underscore that starts no escape stays, as clients outside Java mean it to.
func unescapeXMLName(name string) string {
	if !strings.Contains(name, "_") {
		return name
	}
	return nameEscape.ReplaceAllStringFunc(name, func(escape string) string {
		switch escape {
		case "__":
			return "_"
		case "_-":
			return "$"
		}
		var units []uint16
		for digits := range strings.SplitSeq(escape[2:], "_.") {
			unit, _ := strconv.ParseUint(digits, 16, 16) // the pattern matched four digits
			units = append(units, uint16(unit))
		}
		return string(utf16.Decode(units))
	})
}
