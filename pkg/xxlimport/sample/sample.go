// Package sample writes small databases in XXL-JOB's layouts as SQL, for the importer's tests.
package sample

import (
	"fmt"
	"maps"
	"strings"
)

// Row gives a row's values by column. A column that it leaves out is NULL.
type Row map[string]any

// Database is the rows of each table.
type Database struct {
	// Old selects the layout of release 2.2 in place of 3.4's. Its job_cron is the row's schedule_conf.
	Old                             bool
	Groups, Jobs, Days, Code, Users []Row
}

// Job returns a running job of group 1 that fires at 02:00, with changes laid over it.
func Job(id int, changes Row) Row {
	row := Row{
		"id": id, "job_group": 1, "job_desc": fmt.Sprint("任务 ", id), "add_time": "2024-05-06 07:08:09", "schedule_type": "CRON", "schedule_conf": "0 0 2 * * ?",
		"misfire_strategy": "DO_NOTHING", "executor_route_strategy": "FIRST", "executor_handler": "settle", "executor_block_strategy": "SERIAL_EXECUTION",
		"glue_type": "BEAN", "glue_updatetime": "2024-05-06 07:08:09", "trigger_status": 1,
	}
	maps.Copy(row, changes)
	return row
}

var (
	kinds  = map[string]string{"": "mediumtext", "n": "int(11)", "l": "bigint(13)", "t": "datetime"}
	quoter = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`, "\r", `\r`)
)

// SQL returns the database as a dump, which MariaDB can also load.
func (d Database) SQL() string {
	timing, token := "schedule_type schedule_conf misfire_strategy", "token"
	if d.Old {
		timing, token = "job_cron", ""
	}
	var out strings.Builder
	out.WriteString("-- MySQL dump of a sample\nSET NAMES utf8mb4;\n")
	table(&out, "group", "app_name title address_type:n address_list", d.Groups)
	table(&out, "info", `job_group:n job_desc add_time:t update_time:t author alarm_email `+timing+` executor_route_strategy executor_handler executor_param
		executor_block_strategy executor_timeout:n executor_fail_retry_count:n glue_type glue_source glue_remark glue_updatetime:t child_jobid
		trigger_status:n trigger_last_time:l trigger_next_time:l`, d.Jobs)
	table(&out, "log", "job_id:n handle_msg", []Row{{"id": 1, "handle_msg": "'); INSERT INTO xxl_job_user VALUES (9"}})
	table(&out, "log_report", "trigger_day:t running_count:n suc_count:n fail_count:n", d.Days)
	table(&out, "logglue", "job_id:n glue_type glue_source glue_remark add_time:t update_time:t", d.Code)
	table(&out, "user", "username password "+token+" role:n permission", d.Users)
	return out.String() + "-- Dump completed\n"
}

func table(out *strings.Builder, name, layout string, rows []Row) {
	var columns []string
	fmt.Fprintf(out, "CREATE TABLE `xxl_job_%s` (\n", name)
	for _, field := range strings.Fields("id:n " + layout) {
		column, kind, _ := strings.Cut(field, ":")
		fmt.Fprintf(out, "  `%s` %s COMMENT '说明, (a)',\n", column, kinds[kind])
		columns = append(columns, strings.Replace(column, "job_cron", "schedule_conf", 1))
	}
	out.WriteString("  PRIMARY KEY (`id`)\n) DEFAULT CHARSET=utf8mb4;\n")
	for _, row := range rows {
		values := make([]string, len(columns))
		for i, column := range columns {
			switch v := row[column].(type) {
			case nil:
				values[i] = "NULL"
			case string:
				values[i] = "'" + quoter.Replace(v) + "'"
			default:
				values[i] = fmt.Sprint(v)
			}
		}
		fmt.Fprintf(out, "INSERT INTO `xxl_job_%s` VALUES (%s);\n", name, strings.Join(values, ","))
	}
}
