import java.nio.*;
import java.nio.file.*;
import weka.classifiers.*;
import weka.classifiers.meta.FilteredClassifier;
import weka.core.*;
import weka.filters.supervised.attribute.Discretize;

/** Arguments: a folder, columns, classes, rounds, a classifier and its options. Prints the best fit and predict seconds. */
public class WekaPeer {
    static Instances read(Path file, int width, int classes) throws Exception {
        FastVector attributes = new FastVector(), labels = new FastVector();
        for (int label = 0; label < classes; label++) labels.addElement("" + label);
        for (int column = 0; column < width; column++) attributes.addElement(new Attribute("x" + column));
        attributes.addElement(new Attribute("target", labels));
        Instances rows = new Instances("rows", attributes, 0);
        rows.setClassIndex(width);
        DoubleBuffer cells = ByteBuffer.wrap(Files.readAllBytes(file)).order(ByteOrder.LITTLE_ENDIAN).asDoubleBuffer();
        while (cells.hasRemaining()) {
            double[] row = new double[width + 1];
            cells.get(row);
            rows.add(new Instance(1, row));
        }
        return rows;
    }

    public static void main(String[] args) throws Exception {
        int width = Integer.parseInt(args[1]), classes = Integer.parseInt(args[2]);
        Instances rows = read(Path.of(args[0], "train"), width, classes), queries = read(Path.of(args[0], "test"), width, classes);
        byte[] answers = new byte[queries.numInstances()];
        double fit = 1e9, predict = 1e9;
        for (int round = 0; round < Integer.parseInt(args[3]); round++) {
            FilteredClassifier model = new FilteredClassifier();
            model.setFilter(new Discretize());
            model.setClassifier(Classifier.forName(args[4], java.util.Arrays.copyOfRange(args, 5, args.length)));
            long started = System.nanoTime();
            model.buildClassifier(rows);
            long fitted = System.nanoTime();
            for (int row = 0; row < answers.length; row++) answers[row] = (byte) model.classifyInstance(queries.instance(row));
            fit = Math.min(fit, (fitted - started) / 1e9);
            predict = Math.min(predict, (System.nanoTime() - fitted) / 1e9);
        }
        Files.write(Path.of(args[0], "answers"), answers);
        System.out.println(fit + " " + predict);
    }
}
