echo 'class Calc { static int add(int a, int b) { return a - b; } }' >Calc.java
cat >CalcTest.java <<'END'
import java.nio.file.Files;

class CalcTest {
    public static void main(String[] arguments) throws Exception {
        var file = Files.writeString(Files.createTempFile("sum", null), "" + Calc.add(1, 2));
        var sum = Files.readString(file);
        Files.delete(file);
        System.exit(sum.equals("3") ? 0 : 1);
    }
}
END
echo out >.gitignore
