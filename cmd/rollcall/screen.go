package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
)

// screen writes text that may come from clients, without letting it steer the terminal or forge a line.
type screen struct{ io.Writer }

// printable spells out control and formatting characters.
func printable(text string) string {
	return escapeHidden(text, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

func escapeHidden(text string, escape func(rune) string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(escape(r))
		}
	}
	return escaped.String()
}

func (s screen) line(format string, args ...any) {
	fmt.Fprintln(s.Writer, printable(fmt.Sprintf(format, args...)))
}

// table aligns rows under a header, if there is one. An empty cell shows as a dash, unless it is the last.
func (s screen) table(header string, rows [][]string) error {
	buffered := bufio.NewWriter(s.Writer) // tabwriter writes each cell and each gap by itself
	aligned := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	if header != "" {
		fmt.Fprintln(aligned, header)
	}
	for _, row := range rows {
		for i, cell := range row {
			if i < len(row)-1 && cell == "" {
				cell = "-"
			}
			row[i] = printable(cell)
		}
		fmt.Fprintln(aligned, strings.Join(row, "\t"))
	}
	return cmp.Or(aligned.Flush(), buffered.Flush())
}

// noteMore follows a table that leaves rows out.
func (s screen) noteMore(omitted int) {
	if omitted > 0 {
		s.line("and %d more", omitted)
	}
}

// json writes a value on one line. The encoder alone would pass DEL, C1 controls and direction marks through.
func (s screen) json(value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(s.Writer, escapeHidden(string(encoded), func(r rune) (escape string) {
		for _, unit := range utf16.AppendRune(nil, r) {
			escape += fmt.Sprintf(`\u%04x`, unit)
		}
		return escape
	}))
	return err
}
