import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Set;

/**
 * Starts whichever xxl-job-core is on the class path, with the handler that task.go describes.
 * The releases differ in names and signatures, so it calls them by reflection.
 * Arguments: admin URL, app name, port, log folder. XXL_TOKEN holds the token.
 */
public class Launcher {
    private final String port;
    /** Null in 2.2, where a handler takes its parameter and returns its result. */
    private final Class<?> helper = core("context.XxlJobHelper");

    Launcher(String port) {
        this.port = port;
    }

    public static void main(String[] args) throws Exception {
        Object executor = core("executor.XxlJobExecutor").getConstructor().newInstance();
        call(executor, "setAdminAddresses", args[0]);
        call(executor, "setAppname", args[1]);
        call(executor, "setIp", "127.0.0.1");
        call(executor, "setPort", Integer.parseInt(args[2]));
        call(executor, "setLogPath", args[3]);
        call(executor, "setAccessToken", System.getenv("XXL_TOKEN"));
        Object handler = core("handler.impl.MethodJobHandler").getConstructors()[0]
                .newInstance(new Launcher(args[2]), Launcher.class.getMethod("task", String.class), null, null);
        call(executor, "registJobHandler|registryJobHandler", "task", handler);
        call(executor, "start");
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            try {
                call(executor, "destroy");
            } catch (Exception e) {
                e.printStackTrace();
            }
        }));
        // The pipe closes if the test dies, so that no executor outlives it.
        System.in.read();
        Runtime.getRuntime().halt(1);
    }

    public Object task(String parameter) throws Exception {
        Path folder = Path.of(helper == null ? parameter : (String) call(helper, "getJobParam"));
        String shard = shard();
        log("first line, 第一行");
        note(folder, "start", shard);
        try {
            while (Files.exists(folder.resolve("hold"))) {
                Thread.sleep(100);
            }
        } catch (InterruptedException e) {
            note(folder, "stopped", shard);
            throw e;
        }
        log("last line");
        boolean fails = Files.deleteIfExists(folder.resolve("fail-" + shard.split("/")[0]));
        note(folder, fails ? "fail" : "done", shard);
        String message = fails ? "told to fail" : "all done";
        if (helper == null) {
            return core("biz.model.ReturnT").getConstructor(int.class, String.class).newInstance(fails ? 500 : 200, message);
        }
        return call(helper, fails ? "handleFail" : "handleSuccess", message);
    }

    private String shard() throws Exception {
        if (helper != null) {
            return call(helper, "getShardIndex") + "/" + call(helper, "getShardTotal");
        }
        Object shard = call(core("util.ShardingUtil"), "getShardingVo");
        return call(shard, "getIndex") + "/" + call(shard, "getTotal");
    }

    private void log(String line) throws Exception {
        call(helper == null ? core("log.XxlJobLogger") : helper, "log", line, new Object[0]);
    }

    private void note(Path folder, String event, String shard) throws Exception {
        Files.writeString(folder.resolve("journal"), event + " " + shard + " " + port + "\n", CREATE, APPEND);
    }

    private static Class<?> core(String name) {
        try {
            return Class.forName("com.xxl.job.core." + name);
        } catch (ClassNotFoundException e) {
            return null;
        }
    }

    /** Calls the method of an object or class that has one of the names and that many parameters. */
    private static Object call(Object target, String names, Object... args) throws Exception {
        Class<?> type = target instanceof Class<?> c ? c : target.getClass();
        for (Method method : type.getMethods()) {
            if (Set.of(names.split("\\|")).contains(method.getName()) && method.getParameterCount() == args.length) {
                return method.invoke(target, args);
            }
        }
        throw new NoSuchMethodException(type.getName() + "." + names);
    }
}
