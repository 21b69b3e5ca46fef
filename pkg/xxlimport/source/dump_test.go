package source_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/xxlimport/sample"
	"github.com/secondhand-scheduler/secondhand/pkg/xxlimport/source"
)

const tricky = "a'b\"c\\d\r\n\t; -- /* ),( 🕑 NULL"

func database(old bool) sample.Database {
	return sample.Database{
		Old: old, Groups: []sample.Row{{"id": 1, "app_name": "billing"}}, Jobs: []sample.Row{sample.Job(7, sample.Row{"executor_param": tricky})},
		Users: []sample.Row{{"id": 1, "username": "ops", "password": "ab", "token": "live-token", "role": 1}},
	}
}

func TestBothLayoutsAreToldByTheirColumns(t *testing.T) {
	for release, old := range map[string]bool{"2.2": true, "2.3 to 3.4": false} {
		s, err := source.ReadDump(strings.NewReader(database(old).SQL()))
		if err != nil {
			t.Fatal(err)
		}
		j := s.Jobs[0]
		if s.Release != release || j.ExecutorParam != tricky || j.ScheduleType != "CRON" || j.ScheduleConf != "0 0 2 * * ?" ||
			len(s.Users) != 1 || !s.Users[0].Admin || strings.Contains(fmt.Sprint(s), "live-token") {
			t.Errorf("%s: got %+v", release, s)
		}
	}
}

func TestADumpCutAnywhereIsRefused(t *testing.T) {
	whole := database(false).SQL()
	for n := range len(whole) - 1 {
		_, err := source.ReadDump(strings.NewReader(whole[:n]))
		if faults := problem.All(err); len(faults) != 1 || faults[0].Line < 1 {
			t.Fatalf("cut at byte %d: got %v, want a problem with a line", n, err)
		}
	}
}

func TestDamageNamesItsLine(t *testing.T) {
	whole := database(false).SQL()
	for _, c := range []struct{ old, damaged, want string }{
		{"(7,1,", "(7,'x',", "job_group is not a whole number"},
		{"(7,1,", "(7,", "expected a value"},
		{"(7,1,", "(0,1,", "no id of its own"},
		{"'billing'", "'bill\xffing'", "not UTF-8"},
		{"INSERT INTO `xxl_job_info", "INSRT INTO `xxl_job_info", "expected an SQL statement"},
	} {
		line := strings.Count(strings.Split(whole, c.old)[0], "\n") + 1
		_, err := source.ReadDump(strings.NewReader(strings.Replace(whole, c.old, c.damaged, 1)))
		if faults := problem.All(err); len(faults) != 1 || faults[0].Line != line || !strings.Contains(faults[0].Message, c.want) {
			t.Errorf("%q: got %v, want %q on line %d", c.damaged, err, c.want, line)
		}
	}
}
