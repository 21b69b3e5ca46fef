package source_test

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/secondhand-scheduler/secondhand/pkg/xxlimport/source"
)

func TestADumpSavedOnWindowsReadsTheSame(t *testing.T) {
	plain := database(false).SQL()
	want, err := source.ReadDump(strings.NewReader(plain))
	if err != nil {
		t.Fatal(err)
	}
	crlf := strings.ReplaceAll(plain, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{"CRLF": crlf, "byte-order mark": "\ufeff" + plain, "UTF-16": wide} {
		if got, err := source.ReadDump(strings.NewReader(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}
