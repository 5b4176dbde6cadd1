package importer

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
)

// listing groups keys under what there is to say about them.
type listing struct {
	texts []string
	keys  map[string][]*key
}

func (l *listing) add(text string, k *key) {
	if l.keys == nil {
		l.keys = map[string][]*key{}
	}
	if l.keys[text] == nil {
		l.texts = append(l.texts, text)
	}
	l.keys[text] = append(l.keys[text], k)
}

func (l *listing) write(out *bytes.Buffer, title string) {
	if l.texts != nil {
		out.WriteString("\n")
		comment(out, title)
	}
	for _, text := range l.texts {
		comment(out, "- "+text)
		for _, k := range l.keys[text] {
			place := k.File
			if k.Line > 0 {
				place += ":" + strconv.Itoa(k.Line)
			}
			comment(out, "    "+spring.Printable(k.Key)+" ("+place+")")
		}
	}
}

// remark adds a line to the comment at the top.
func (im *importer) remark(text string) {
	if !slices.Contains(im.remarks, text) {
		im.remarks = append(im.remarks, text)
	}
}

// comment writes one line, whatever the text holds.
func comment(out *bytes.Buffer, text string) {
	out.WriteString("# ")
	out.WriteString(strings.Map(func(r rune) rune {
		if !strconv.IsPrint(r) {
			return '?'
		}
		return r
	}, text))
	out.WriteByte('\n')
}

// report puts comments around the settings, so that each key appears beside its setting or with a reason.
func (im *importer) report(settings []byte) Result {
	var result Result
	carried, hasPolicy := map[*key]bool{}, false
	for _, s := range im.settings {
		for _, k := range s.from {
			carried[k] = carried[k] || (s.stands() && k.reason == "")
		}
		hasPolicy = hasPolicy || (s.stands() && (s.path[0] == "defaults" || s.path[0] == "services"))
	}
	var toCheck, left listing
	for _, k := range im.keys {
		if !carried[k] {
			result.Left++
			left.add(cmp.Or(k.reason, k.skipped, im.usualReason(k)), k)
			continue
		}
		result.Carried++
		for _, note := range k.notes {
			toCheck.add(note, k)
		}
	}

	var out bytes.Buffer
	comment(&out, map[string]string{
		Server: "Imported from a Eureka server's Spring configuration.",
		Caller: "Imported from a caller's Spring configuration. If it is a Eureka server's, pass --as server.",
	}[im.Kind])
	if im.env.Profiles != nil {
		comment(&out, "Profiles: "+strings.Join(im.env.Profiles, ", "))
	}
	if im.env.Unknown != nil {
		comment(&out, "No file mentions the profile "+strings.Join(im.env.Unknown, ", ")+".")
	}
	if hasPolicy {
		comment(&out, "Policy applies to every caller that goes through a proxy, not to this one alone.")
	}
	for _, remark := range im.remarks {
		comment(&out, remark)
	}
	out.WriteString("\n")
	out.Write(settings)
	toCheck.write(&out, "Carried over, but check:")
	left.write(&out, "Not carried over:")
	if im.unrelated > 0 {
		out.WriteString("\n")
		comment(&out, fmt.Sprintf("Keys that have nothing to do with discovery or balancing: %d", im.unrelated))
	}
	result.YAML = out.Bytes()
	return result
}
