//go:build peers

package peers

import (
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/secondhand-scheduler/secondhand/peers/rig"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/xxlimport/migrate"
	"github.com/secondhand-scheduler/secondhand/pkg/xxlimport/sample"
	"github.com/secondhand-scheduler/secondhand/pkg/xxlimport/source"
)

const mariaTricky = "a'b\"c\\d\r\n\t; -- /* ),( 🕑 NULL"

// mariaServer is a MariaDB of the test's own, with a user who may only read.
type mariaServer struct{ socket, address, password string }

func mariaRun(t *testing.T, stdin, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, append([]string{"--no-defaults"}, args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", program, err, out, &stderr)
	}
	return string(out)
}

func mariaStart(t *testing.T) mariaServer {
	folder := t.TempDir()
	me, err := user.Current()
	rig.Check(t, err)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	rig.Check(t, free.Close())
	m := mariaServer{filepath.Join(folder, "s"), free.Addr().String(), rand.Text()}
	data, as := "--datadir="+filepath.Join(folder, "data"), "--user="+me.Username
	mariaRun(t, "", "mariadb-install-db", data, as, "--skip-test-db", "--auth-root-authentication-method=normal")
	program, err := exec.LookPath("mariadbd")
	if err != nil {
		program = "/usr/sbin/mariadbd"
	}
	server := exec.CommandContext(t.Context(), program, "--no-defaults", data, as, "--socket="+m.socket, "--skip-name-resolve",
		"--bind-address=127.0.0.1", fmt.Sprint("--port=", free.Addr().(*net.TCPAddr).Port))
	rig.Check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	db, err := sql.Open("mysql", "root@unix("+m.socket+")/")
	rig.Check(t, err)
	defer db.Close()
	rig.Await(t, "MariaDB", func() (string, bool) { err := db.PingContext(t.Context()); return fmt.Sprint(err), err == nil })
	m.sql(t, fmt.Sprintf("CREATE USER reader@'127.0.0.1' IDENTIFIED BY '%s'; GRANT SELECT ON *.* TO reader@'127.0.0.1';", m.password))
	return m
}

func (m mariaServer) sql(t *testing.T, statements string) string {
	return mariaRun(t, statements, "mariadb", "--socket="+m.socket, "--user=root", "--skip-column-names", "--default-character-set=utf8mb4")
}

func (m mariaServer) dump(t *testing.T, args ...string) string {
	return mariaRun(t, "", "mariadb-dump", append([]string{"--socket=" + m.socket, "--user=root", "--default-character-set=utf8mb4"}, args...)...)
}

func mariaSample(old bool) sample.Database {
	return sample.Database{
		Old: old, Groups: []sample.Row{{"id": 1, "app_name": "billing", "title": "账单"}},
		Jobs: []sample.Row{
			sample.Job(7, sample.Row{"executor_param": mariaTricky, "child_jobid": "9", "trigger_next_time": 1799024399000}),
			sample.Job(9, sample.Row{"glue_type": "GLUE_SHELL", "glue_source": mariaTricky, "trigger_next_time": 1799024400000}),
		},
		Code:  []sample.Row{{"id": 1, "job_id": 9, "glue_type": "GLUE_SHELL", "glue_source": "echo old", "add_time": "2024-01-02 03:04:05"}},
		Days:  []sample.Row{{"id": 1, "trigger_day": "2024-01-02 00:00:00", "suc_count": 40}},
		Users: []sample.Row{{"id": 1, "username": "oncall", "password": strings.Repeat("ab", 16), "token": "live-token", "permission": "1"}},
	}
}

func TestImportFromMariaDB(t *testing.T) {
	m := mariaStart(t)
	binary := filepath.Join(t.TempDir(), "secondhand")
	if out, err := exec.Command("go", "build", "-o", binary, "../cmd/secondhand").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for name, old := range map[string]bool{"v22": true, "v34": false} {
		t.Run(name, func(t *testing.T) {
			m.sql(t, fmt.Sprintf("CREATE DATABASE %s; USE %[1]s;\n%s", name, mariaSample(old).SQL()))
			dsn := fmt.Sprintf("reader@tcp(%s)/%s", m.address, name)
			mariaCheckDumps(t, m, dsn, name)
			mariaCheckImport(t, m, binary, dsn, name)
			mariaCheckHandOver(t, m, name)
		})
	}
}

// mariaCheckDumps reads the same from the server and from each style of dump.
func mariaCheckDumps(t *testing.T, m mariaServer, dsn, name string) {
	db, err := source.ParseDSN(dsn)
	rig.Check(t, err)
	if _, err := db.Read(t.Context(), "wrong"); err == nil || !strings.Contains(err.Error(), "Access denied") {
		t.Errorf("with a wrong password: %v", err)
	}
	live, err := db.Read(t.Context(), m.password)
	rig.Check(t, err)
	for _, style := range []string{"--single-transaction", "--complete-insert", "--skip-extended-insert", "--compact", "--databases"} {
		text := m.dump(t, style, name)
		if dumped, err := source.ReadDump(strings.NewReader(text)); err != nil || !reflect.DeepEqual(dumped, live) {
			t.Errorf("%s: got %+v, %v; want %+v", style, dumped, err, live)
		}
		if _, err := source.ReadDump(strings.NewReader(text[:len(text)*2/3])); err == nil {
			t.Errorf("%s: a cut dump was accepted", style)
		}
	}
}

// mariaCheckImport imports live, after which the dump has nothing to add.
func mariaCheckImport(t *testing.T, m mariaServer, binary, dsn, name string) {
	folder := t.TempDir()
	env := []string{"HOME=" + folder, "SECONDHAND_API_KEY=" + rand.Text() + rand.Text(), "SECONDHAND_MYSQL_PASSWORD=" + m.password}
	server := exec.CommandContext(t.Context(), binary, "serve", "--json", "--listen", "127.0.0.1:0", "--data", filepath.Join(folder, "data"))
	server.Env = env
	stdout, err := server.StdoutPipe()
	rig.Check(t, err)
	rig.Check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	var ready struct{ URL string }
	rig.Check(t, json.NewDecoder(stdout).Decode(&ready))
	run := func(into any, stdin string, args ...string) {
		cmd := exec.CommandContext(t.Context(), binary, append(args, "--json")...)
		cmd.Env, cmd.Stdin, cmd.Stderr = append([]string{"SECONDHAND_URL=" + ready.URL}, env...), strings.NewReader(stdin), t.Output()
		out, err := cmd.Output()
		rig.Check(t, err)
		rig.Check(t, json.Unmarshal(out, into))
	}
	for _, step := range []struct {
		flag, value string
		want        job.Change
	}{{"--mysql", dsn, job.Created}, {"--dump", "-", job.Unchanged}} {
		var r migrate.Report
		run(&r, m.dump(t, name), "import", "xxl-job", "--zone", "Asia/Shanghai", step.flag, step.value)
		got := []job.Change{r.Groups[0].Change, r.Jobs[0].Change, r.Jobs[1].Change, r.Users[0].Change}
		if !reflect.DeepEqual(got, []job.Change{step.want, step.want, step.want, step.want}) || r.Days != 1 || len(r.Notices) > 0 {
			t.Errorf("%s: got %+v, want all %s", step.flag, r, step.want)
		}
	}
	var parent job.Job
	var versions []job.GlueVersion
	run(&parent, "", "job", "get", "billing/xxl-7")
	run(&versions, "", "job", "code", "list", "billing/xxl-9")
	if parent.ID != 7 || !parent.Paused || parent.Payload() != mariaTricky || fmt.Sprint(parent.Children()) != "[9]" || len(versions) != 2 {
		t.Errorf("got %+v, and %d versions of its child", parent, len(versions))
	}
}

// mariaCheckHandOver runs the SQL of the migration page, and moves a job on as an admin does when it takes a fire.
func mariaCheckHandOver(t *testing.T, m mariaServer, name string) {
	page, err := os.ReadFile("../docs/migration.md")
	rig.Check(t, err)
	blocks := regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	for _, step := range [][2]string{
		{blocks[0][1], "1 0"},
		{"UPDATE xxl_job_info SET trigger_next_time = trigger_next_time + 1000, trigger_status = 1 WHERE id = 7;", "0 0"},
		{blocks[1][1], "1 1"},
	} {
		out := m.sql(t, "USE "+name+";\n"+step[0]+"SELECT trigger_status FROM xxl_job_info ORDER BY id;")
		if got := strings.Join(strings.Fields(out), " "); got != step[1] {
			t.Errorf("after %s\ngot the statuses %s, want %s", step[0], got, step[1])
		}
		_, err := source.ReadDump(strings.NewReader(m.dump(t, name)))
		rig.Check(t, err)
	}
}
