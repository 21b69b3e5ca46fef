package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

func TestCrowdFilesFromTheCommandLine(t *testing.T) {
	s := newShell(t)
	const gbk = "phone,text\n007,\xc4\xe3\n,nobody\n007,\x1b[2J\n"
	s.piping(gbk).fails(1, "--encoding gbk", "crowd check - --receiver phone")
	s.piping(gbk).ok(`{"receiver":"007","variables":{"text":"你"}}`+"\n"+`{"receiver":"007"`, "crowd check - --receiver phone --encoding gbk --json")
	s.piping(gbk).ok(`\x1b[2J`, "crowd check - --receiver phone --encoding gbk")

	s.serve()
	path := filepath.Join(t.TempDir(), "people.csv")
	if err := os.WriteFile(path, []byte(gbk), 0o600); err != nil {
		t.Fatal(err)
	}
	s.ok("", "group create team")
	s.fails(1, "line 2 is not UTF-8", "crowd upload -g team --receiver phone", path)
	ref := result[wire.CrowdFile](s, "crowd upload -g team --receiver phone --encoding gbk", path).Ref
	s.ok("people.csv", "crowd list -g team")
	s.ok("007 is in 2 rows, from line 2", "crowd get team/"+ref)
	s.fails(1, "has no crowd file", "crowd get "+ref)
	s.fails(1, "still has crowd files", "group delete team")
	s.ok("deleted", "crowd delete team/"+ref)
}
