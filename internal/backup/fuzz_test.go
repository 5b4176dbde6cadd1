package backup

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"testing"
)

// The checksum is made to fit, or no changed input would get past it.
func FuzzABackupIsPassedOnAsItCameAndReadsBack(f *testing.F) {
	var whole bytes.Buffer
	if err := write(&whole, sampleTime, nil, 2, func(i int) item { return sampleItems()[i] }); err != nil {
		f.Fatal(err)
	}
	f.Add(whole.Bytes()[:bytes.LastIndex(whole.Bytes(), []byte("\n{"))])
	f.Fuzz(func(t *testing.T, lines []byte) {
		text := fmt.Appendf(nil, "%s\n{\"sha256\":\"%x\"}\n", lines, sha256.Sum256(bytes.ReplaceAll(lines, []byte("\n"), nil)))
		file, err := Read(bytes.NewReader(text))
		if err != nil {
			return
		}
		var passed bytes.Buffer
		if err := file.Write(&passed); err != nil || !bytes.Equal(passed.Bytes(), text) {
			t.Fatalf("it is passed on as %q: %v", &passed, err)
		}
		// A restore writes each part anew, and the server must read in it what the command did.
		rewrite := func(text []byte) []byte {
			items, err := readAll(bytes.NewReader(text))
			var part bytes.Buffer
			if err == nil {
				err = write(&part, file.TakenAt, file.decisions, len(items), func(i int) item { return items[i] })
			}
			if err != nil || len(items) != file.Instances {
				t.Fatalf("%s has %d instances: %v", text, len(items), err)
			}
			return part.Bytes()
		}
		if part := rewrite(text); !bytes.Equal(rewrite(part), part) {
			t.Fatalf("%s reads back as %s", part, rewrite(part))
		}
	})
}
